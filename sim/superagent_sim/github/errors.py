"""GitHub's error replies."""

from collections.abc import Mapping

from superagent_sim.server import Json, Response, json_response


class Refused(Exception):
    def __init__(
        self, status: int, message: str, *errors: Json | str, headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(status, message, *errors)
        self.status = status
        self.message = message
        self.headers = headers
        self.body: Json = {
            "message": message,
            **({"errors": list(errors)} if errors else {}),
            "documentation_url": "https://docs.github.com/rest",
            "status": str(status),
        }

    def response(self) -> Response:
        return json_response(self.body, self.status, self.headers)


def not_found() -> Refused:
    return Refused(404, "Not Found")


def invalid(resource: str, *, code: str = "custom", **details: str) -> Refused:
    return Refused(422, "Validation Failed", {"resource": resource, "code": code, **details})
