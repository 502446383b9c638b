"""A GitHub on loopback: git, REST, a little GraphQL and webhooks, with a Python API to play its people.

    async with GitHub() as github:
        token = github.add_token("acme-agent")
        repo = github.add_repo("acme/shop", {"cart.py": "..."}, writers=["alice", "acme-agent"])
        issue = repo.open_issue("alice", "The total is wrong", "@acme-agent fix this")
        [pull] = await github.until(lambda: repo.pulls)
        repo.report_ci(pull.head_sha, "failure", log="FAILED test_total")
        pull.review("alice", "Nearly.", comments=[("cart.py", 1, "Round here.")])
        pull.merge("alice")

The Python API is synchronous and checks no permissions. Wherever it takes a person, a login will do, and
the account is made on first use. The server shares the caller's event loop, so a client that blocks, such
as git, must run in a thread or as an async subprocess.
"""

from superagent_sim.github.accounts import App, User
from superagent_sim.github.ci import Check, Status
from superagent_sim.github.hub import GitHub
from superagent_sim.github.issues import Comment, CommitComment, Issue
from superagent_sim.github.pulls import Pull, Review, ReviewComment
from superagent_sim.github.repo import Repo
from superagent_sim.github.webhooks import Delivery, Webhook

__all__ = [
    "App",
    "Check",
    "Comment",
    "CommitComment",
    "Delivery",
    "GitHub",
    "Issue",
    "Pull",
    "Repo",
    "Review",
    "ReviewComment",
    "Status",
    "User",
    "Webhook",
]
