"""GraphQL, for what REST cannot do: say who edited a text, and turn a draft into a pull request and back.

Queries are checked against GitHub's types. An `editor`, for one, is an Actor, which has no `databaseId`:
ask for it with `... on User { databaseId }`.
"""

from typing import Any

from superagent_sim.github.accounts import User
from superagent_sim.github.api import Call, Routes
from superagent_sim.github.errors import Refused
from superagent_sim.github.graphql_syntax import Field, Fragment, Parser, QueryError
from superagent_sim.github.issues import Edit, Issue, Post
from superagent_sim.github.pulls import Pull
from superagent_sim.github.shapes import each, stamp
from superagent_sim.server import Json

route = Routes()

# Each type's fields, with the type of their value; "" is a scalar.
_COMMENT = {
    **each("", "id body createdAt updatedAt lastEditedAt includesCreatedEdit"),
    **each("Actor", "author editor"),
    "userContentEdits": "UserContentEditConnection",
}
_POST = _COMMENT | each("", "databaseId fullDatabaseId")
_POSTS = ("Issue", "PullRequest", "IssueComment", "PullRequestReview", "PullRequestReviewComment")
_TYPES: dict[str, Json] = {
    "Query": each("Node", "node nodes"),
    "Mutation": each("PullRequestPayload", "markPullRequestReadyForReview convertPullRequestToDraft"),
    "PullRequestPayload": {"pullRequest": "PullRequest", "clientMutationId": ""},
    "Node": {"id": ""},
    "Comment": _COMMENT,
    **dict.fromkeys((*_POSTS, "CommitComment"), _POST),
    "Issue": _POST | each("", "number title url"),
    "PullRequest": _POST | each("", "number title url isDraft"),
    "Actor": {"login": ""},
    **dict.fromkeys(("User", "Bot", "Organization", "Mannequin"), each("", "id login databaseId")),
    "UserContentEditConnection": {"nodes": "UserContentEdit", "totalCount": ""},
    "UserContentEdit": {"editor": "Actor", **each("", "createdAt editedAt updatedAt deletedAt diff")},
}


@route("POST", "(?:/api)?/graphql")
def graphql(call: Call) -> Json:
    if call.token is None:
        raise Refused(401, "This endpoint requires you to be authenticated.")
    try:
        operation = Parser(call.given("query", str, ""), call.given("variables", dict, {})).operation()
        _validate(operation.on, operation.selections)
    except QueryError as error:
        return {"errors": [{"message": str(error)}]}
    data: Json = {}
    errors: list[Json] = []
    for field in _fields(operation.on, operation.selections):
        data[field.alias] = _select(_resolve(call, field, errors), field)
    return {"data": data, **({"errors": errors} if errors else {})}


def _validate(kind: str, selections: list[Field | Fragment]) -> None:
    if kind not in _TYPES:
        raise QueryError(f"No such type {kind}, so it can't be a fragment condition")
    for it in selections:
        if isinstance(it, Fragment):
            _validate(it.on, it.selections)
            continue
        result = "" if it.name == "__typename" else _TYPES[kind].get(it.name)
        if result is None:
            raise QueryError(f"Field '{it.name}' doesn't exist on type '{kind}'")
        if bool(result) != bool(it.selections):
            raise QueryError(f"Field '{it.name}' must {'' if result else 'not '}have selections")
        size = it.arguments.get("first", it.arguments.get("last"))
        if result.endswith("Connection") and not (isinstance(size, int) and 0 < size <= 100):
            raise QueryError(f"You must provide a `first` or `last` of at most 100 to paginate `{it.name}`.")
        if result:
            _validate(result, it.selections)


def _fields(kind: str, selections: list[Field | Fragment]) -> list[Field]:
    interfaces = ("Node", "Comment") if "body" in _TYPES[kind] else ("Node", "Actor")
    fields = []
    for it in selections:
        if isinstance(it, Field):
            fields.append(it)
        elif it.on in (kind, *interfaces):
            fields += _fields(kind, it.selections)
    return fields


def _select(value: Any, field: Field) -> Any:
    if callable(value):
        value = value(field.arguments)
    if isinstance(value, list):
        return [_select(item, field) for item in value]
    if not isinstance(value, dict):
        return value
    return {f.alias: _select(value.get(f.name), f) for f in _fields(value["__typename"], field.selections)}


def _resolve(call: Call, field: Field, errors: list[Json]) -> object:
    def fail(kind: str, message: str) -> None:
        errors.append({"type": kind, "path": [field.alias], "message": message})

    def find(node_id: object, kind: type[Post] = Post) -> Post | None:
        post = call.hub.nodes.get(str(node_id))
        if isinstance(post, kind) and call.role(post.repo) != "none":
            return post
        fail("NOT_FOUND", f"Could not resolve to a node with the global id of '{node_id}'")
        return None

    if field.name == "node":
        return _post(find(field.arguments.get("id")))
    if field.name == "nodes":
        return [_post(find(node_id)) for node_id in field.arguments.get("ids") or []]
    if field.name == "__typename":
        return "Query"
    given = field.arguments.get("input") or {}
    if not isinstance(pull := find(given.get("pullRequestId"), Pull), Pull):
        return None
    try:
        call.repo = pull.repo
        call.need("pull_requests")
        call.need_to_own(pull)
        if pull.closing:
            raise Refused(422, "Pull request is closed")
        pull.set_draft(call.user, field.name == "convertPullRequestToDraft")
    except Refused as refusal:
        fail("FORBIDDEN" if refusal.status == 403 else "UNPROCESSABLE", refusal.message)
        return None
    echo = given.get("clientMutationId")
    return {"__typename": "PullRequestPayload", "pullRequest": _post(pull), "clientMutationId": echo}


def _actor(user: User) -> Json:
    login = user.login.removesuffix("[bot]")  # Only REST has the suffix.
    return {"__typename": user.type, "id": f"U_kgDO{user.id}", "login": login, "databaseId": user.id}


def _edit(edit: Edit) -> Json:
    times = each(stamp(edit.at), "createdAt editedAt updatedAt")
    return {"__typename": "UserContentEdit", "editor": _actor(edit.editor), "diff": edit.body, **times}


def _post(post: Post | None) -> Json | None:
    if post is None:
        return None
    # Newest first. The first edit also adds the original text; `diff` is always the whole text.
    edits = post.versions[::-1] if len(post.versions) > 1 else []

    def connection(arguments: Json) -> Json:
        page = edits[: arguments["first"]] if "first" in arguments else edits[-arguments["last"] :]
        nodes = [_edit(edit) for edit in page]
        return {"__typename": "UserContentEditConnection", "totalCount": len(edits), "nodes": nodes}

    shape = {
        "__typename": post.kind,
        "id": post.node_id,
        "databaseId": post.id,
        "fullDatabaseId": str(post.id),
        "body": post.body,
        "author": _actor(post.user),
        "createdAt": stamp(post.created_at),
        "updatedAt": stamp(post.updated_at),
        "lastEditedAt": stamp(edits[0].at) if edits else None,
        "editor": _actor(edits[0].editor) if edits else None,
        "includesCreatedEdit": bool(edits),
        "userContentEdits": connection,
    }
    if isinstance(post, Issue):
        shape |= {"number": post.number, "title": post.title, "url": post.html_url}
    if isinstance(post, Pull):
        shape["isDraft"] = post.draft
    return shape
