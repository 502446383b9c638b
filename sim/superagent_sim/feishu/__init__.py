"""A Feishu on loopback: REST, the long connection and webhooks, with a Python API to play its people.

    async with Feishu() as feishu:
        # api_url = feishu.url, app_id = feishu.app_id, and the secret is feishu.app_secret
        team = feishu.group("Shop team", "Alice", "Bob")       # team.id is "oc_…"
        await feishu.connected()
        team.image("Bob")
        asked = team.say("Alice", "@agent 看下这个")             # feishu.person("Alice").id is "ou_…"
        [answer] = await feishu.until(lambda: team.bot_said)   # answer.text, .parent, .pinged
        answer.reply("Alice", "@Bob @all that was quick")

The Python API is synchronous. Wherever it takes a person, a name will do, and they are made on first use.
In a text, `@Name` mentions a person or bot that exists, and `@all` everyone.
"""

from superagent_sim.feishu.chats import Chat, Message, Person
from superagent_sim.feishu.events import Delivery
from superagent_sim.feishu.tenant import Feishu

__all__ = ["Chat", "Delivery", "Feishu", "Message", "Person"]
