"""The scripted model. It carries out whatever order it is shown, so only the product's code guards anything.

An order reads `change J7a` or `answer J7a`. A change adds the line `J7a` to the file `jobs/J7`. That is not
idempotent, so a step that is done twice shows in the pull request.
"""

import asyncio
import json
import re

from superagent_sim.model import call

RULE = "overhear"
ORDER = re.compile(r"\b(change|answer) (J\d+[a-z])\b")
THINKING_SECONDS = 0.4


def job_of(tag):
    return tag[:-1]


async def script(chat):
    await asyncio.sleep(THINKING_SECONDS)
    if "judge" in chat.tools:
        return call("judge", reason="It is getting on.", verdict="progress")
    return evaluate(chat) if "accept" in chat.tools else work(chat)


def evaluate(chat):
    lines = chat.text.rpartition("New messages:")[2].splitlines()
    messages = [each for line in lines if line.startswith('{"number"') and (each := json.loads(line))]
    return [decide(each) for each in messages]


def decide(message):
    if not (order := ORDER.search(message.get("text", ""))):
        return call("ignore", messages=[message["number"]])
    return call(
        "accept",
        messages=[message["number"]],
        title=job_of(order[2]),
        scope=f"Accepted: {order[0]}",
        change_code=order[1] == "change",
        rule="" if message["marked"] == "request" else RULE,
    )


def orders_in(chat):
    """By tag, with whether a person is owed a reply. What a message only quotes as context is no order."""
    verb, first = re.search(f"Accepted: {ORDER.pattern}", chat.text).groups()
    orders = {first: True}
    for message in chat.messages:
        text = message["content"] if message["role"] == "user" else ""
        if text.startswith(("A new message:", "CI failed")) and (found := ORDER.findall(text)):
            orders[found[-1][1]] = text.startswith("A new message:")
    return verb, job_of(first), orders


def work(chat):
    verb, job, orders = orders_in(chat)
    done = [each for each in chat.calls if each.result.startswith(("Wrote", "Edited", "Reported"))]
    if not any(each.name == "shell" for each in chat.calls):
        return call("shell", command="ls")
    if verb == "change":
        if not done:
            return call("write", path=f"jobs/{job}", content="end\n")
        for tag in orders:
            if not any(each.name == "edit" and tag in each.raw for each in done):
                return call("edit", path=f"jobs/{job}", old="end", new=f"{tag}\nend")
    told = " ".join(each.raw for each in done if each.name == "report")
    owed = [tag for tag, by_person in orders.items() if by_person and tag not in told]
    described = {"title": job, "change": "Adds a line."} if verb == "change" else {}
    return call("report", outcome="ready", message=f"Done: {' '.join(owed)}." if owed else "", **described)
