"""Git over HTTP: GitHub's sign-in and push rules in front of `git http-backend`."""

from __future__ import annotations

import asyncio
import base64
import re
from pathlib import Path
from typing import TYPE_CHECKING

from superagent_sim.github.accounts import LEVELS, Token
from superagent_sim.github.git import environment
from superagent_sim.github.repo import Repo
from superagent_sim.server import Request, Response

if TYPE_CHECKING:
    from superagent_sim.github.hub import GitHub

PATH = re.compile(r"/([^/]+/[^/]+?)(?:\.git)?/(info/refs|git-upload-pack|git-receive-pack)")

_CONFIG = """\
[core]
hooksPath = "{hooks}"
[http]
receivepack = true
[receive]
hideRefs = refs/pull
fsckObjects = true
autogc = false
[uploadpack]
allowAnySHA1InWant = true
allowFilter = true
"""

# A workflow file may arrive without the permission if some branch has the same file already.
_UPDATE_HOOK = """\
#!/bin/sh
ref=$1 new=$3
case " $PROTECTED " in *" $ref "*)
    echo "error: GH006: Protected branch update failed for $ref." >&2
    exit 1
esac
case $new in *[!0]*) ;; *) exit 0 ;; esac
[ -n "$WORKFLOW_REFUSAL" ] || exit 0
git -c core.quotePath=false log --format= --name-only -c "$new" --not --all -- .github/workflows |
while IFS= read -r path; do
    [ -n "$path" ] || continue
    blob=$(git rev-parse -q --verify "$new:$path")
    for tip in $(git for-each-ref --format='%(objectname)' refs/heads); do
        [ -n "$blob" ] && [ "$blob" = "$(git rev-parse -q --verify "$tip:$path")" ] && continue 2
    done
    printf "$WORKFLOW_REFUSAL\\n" "$path" >&2
    exit 1
done
"""


def install(root: Path) -> None:
    (root / "gitconfig").write_text(_CONFIG.format(hooks=root))
    (root / "update").write_text(_UPDATE_HOOK)
    (root / "update").chmod(0o755)


def _refuse(status: int, message: str) -> Response:
    challenge = {"www-authenticate": 'Basic realm="GitHub"'} if status == 401 else {}
    return Response(status, f"{message}\n".encode(), {"content-type": "text/plain", **challenge})


def _token(hub: GitHub, authorization: str) -> Token | None:
    scheme, _, credentials = authorization.partition(" ")
    try:
        name, _, password = base64.b64decode(credentials, validate=True).decode().partition(":")
    except ValueError:
        return None
    return (hub.token(password) or hub.token(name)) if scheme.lower() == "basic" else None


async def answer(hub: GitHub, request: Request, name: str, endpoint: str) -> Response:
    token, repo = None, hub.repos.get(name.lower())
    pushing = "git-receive-pack" in (endpoint, request.query.get("service"))
    if authorization := request.headers.get("authorization"):
        if (token := _token(hub, authorization)) is None:
            return _refuse(401, "Invalid username or token. Password authentication is not supported.")
        request.user = token.user.login
    if token is None:
        if repo is None or repo.private or pushing:
            return _refuse(401, "Authentication required.")
        return await _backend(repo, request, endpoint, {})
    if repo is None or token.role(repo) == "none":
        return _refuse(404, "Repository not found.")
    level = "write" if pushing else "read"
    if LEVELS[token.role(repo)] < LEVELS[level] or not token.allows(repo, "contents", level):
        return _refuse(403, f"Permission to {repo.full_name}.git denied to {token.user.login}.")
    if not pushing:
        return await _backend(repo, request, endpoint, {})
    if repo.archived:
        return _refuse(403, "This repository was archived so it is read-only.")
    async with repo.push_lock:  # So that each moved branch is put down to the right person.
        response = await _backend(repo, request, endpoint, _push_rules(repo, token))
        repo.sync(token.user)
    return response


def _push_rules(repo: Repo, token: Token) -> dict[str, str]:
    rules = {"PROTECTED": " ".join(f"refs/heads/{branch}" for branch in repo.protected)}
    if not token.allows(repo, "workflows", "write"):
        who = "a GitHub App" if token.app else "a Personal Access Token"
        what = "`workflows` permission" if token.app else "`workflow` scope"
        rules["WORKFLOW_REFUSAL"] = (
            f"refusing to allow {who} to create or update workflow `%s` without {what}"
        )
    return rules


async def _backend(repo: Repo, request: Request, endpoint: str, rules: dict[str, str]) -> Response:
    variables = {
        "GIT_CONFIG_GLOBAL": str(repo.hub.root / "gitconfig"),
        "GIT_PROJECT_ROOT": str(repo.git.path),
        "GIT_HTTP_EXPORT_ALL": "1",
        "GIT_PROTOCOL": request.headers.get("git-protocol", ""),
        "PATH_INFO": f"/{endpoint}",
        "REQUEST_METHOD": request.method,
        "QUERY_STRING": request.target.partition("?")[2],
        "CONTENT_TYPE": request.headers.get("content-type", ""),
        "CONTENT_LENGTH": str(len(request.body)),
        "HTTP_CONTENT_ENCODING": request.headers.get("content-encoding", ""),
    }
    pipe, env = asyncio.subprocess.PIPE, environment() | variables | rules
    process = await asyncio.create_subprocess_exec(
        "git", "http-backend", stdin=pipe, stdout=pipe, stderr=pipe, env=env
    )
    talk = asyncio.ensure_future(process.communicate(request.body))
    try:
        output, _ = await asyncio.shield(talk)
    finally:
        await talk  # Even when the server stops, git ends before its repository is removed.
    head, _, body = output.partition(b"\r\n\r\n")
    headers = {k.lower(): v for k, _, v in (line.partition(": ") for line in head.decode().splitlines())}
    return Response(int(headers.pop("status", "200")[:3]), body, headers)
