"""What the scripted model says. It holds no state: each answer follows from the request alone."""

from superagent_sim.demo import shop
from superagent_sim.model import Chat, ToolCall, call

_NEW_TEST = """\
    def test_quantities(self):
        self.assertEqual(total([(250, 3)]), 750)

    def test_single_items"""

ACCEPT = call(
    "accept",
    title="Count quantities in the cart total",
    scope="Make total() multiply each price by its quantity, with a test.",
    reason="An allowed person asks for a fix.",
)

FIX = [
    call("shell", command="cat cart.py test_cart.py"),
    call("edit", path="test_cart.py", old="    def test_single_items", new=_NEW_TEST),
    call("shell", command=shop.CHECK),
    call("edit", path="cart.py", old="sum(price for", new="sum(price * quantity for"),
    call("shell", command=shop.CHECK),
    call(
        "report",
        outcome="ready",
        message="`total()` ignored quantities. It multiplies by them now, and a new test covers that.",
        title="Count quantities in the cart total",
        background="A cart with several of one item was charged for only one.",
        change="`total()` multiplies each price by its quantity.",
        check=shop.CHECK,
    ),
]

_REPAIR = [
    call("edit", path="CHANGELOG.md", old="- Carts", new="- The total counts quantities.\n- Carts"),
    call("report", outcome="ready", message=""),
]


def script(chat: Chat) -> ToolCall:
    return route(chat) if "accept" in chat.tools else work(chat)


def route(chat: Chat) -> ToolCall:
    if '"marked":"request"' in chat.last:
        return ACCEPT
    if "crashes" in chat.last.rpartition("New messages:")[2]:
        return call(
            "accept",
            title="Search crashes on an empty query",
            scope="Reproduce the crash, and fix it.",
            rule="reproduce-bugs",
            reason="It describes a concrete bug.",
        )
    return call("ignore", reason="A remark.")


def work(chat: Chat) -> ToolCall:
    """Each accepted Report ends one part: the fix, the repair of CI, and the answer to the review."""
    ends = [index + 1 for index, made in enumerate(chat.calls) if made.result == "Reported."]
    part = [FIX, _REPAIR, _answer_review(chat)][min(len(ends), 2)]
    return part[min(len(chat.calls) - max(ends, default=0), len(part) - 1)]


def _answer_review(chat: Chat) -> list[ToolCall]:
    comment = chat.text.rpartition(" on cart.py:")[0].rpartition("comment ")[2]
    return [
        call("shell", command="python3 -c 'from cart import total; print(total([]))'"),
        call("report", outcome="ready", message="", inline=f"{comment}: It gives 0; I ran it to be sure."),
    ]
