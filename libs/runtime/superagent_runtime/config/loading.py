"""Reads `superagent.toml` as people type it, or says where it is wrong."""

import difflib
import functools
import io
import re
import tomllib
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, cast

import msgspec
from msgspec import inspect

from superagent_events.policy import Policy
from superagent_runtime.base.errors import UserError
from superagent_runtime.config.money import with_money_caps
from superagent_runtime.config.normalize import normalize
from superagent_runtime.config.settings import Config
from superagent_runtime.config.sources import installed
from superagent_runtime.config.values import path_in

SIZE_MAX_BYTES = 256 * 1024
_DEPTH_MAX = 32
_SECRET_KEY = re.compile(r"key|token$|secret|password", re.IGNORECASE)
_NUMBER = re.compile(r"-?[0-9]{1,19}")
_LONG_TEXT_OR_COMMENT = re.compile(
    r'''"""(?:\\.|[^\\])*?(?:"{3,5}|\\?\Z)|'{3}.*?(?:'{3,5}|\Z)|#[^\n]*'''
    r"""|("(?:\\[^\n]|[^"\\\n])*+"?|'[^'\n]*+'?)""",
    re.DOTALL,
)
_HEADER_OR_KEY = re.compile(r"""[ \t]*+(?:(\[\[?)([\w."' \t-]++)\]|([\w."' \t-]++)=)""")
_PADDING = " \t\"'"
_SYNTAX_HINTS = {
    "[“”‘’＂]": "Use straight quotes, not curly ones.",
    "[，＝【】［］\u200b\ufeff]": "The line has a full-width or invisible character. Retype it.",
    r'"[A-Za-z]:\\': "Put text that has backslashes in single quotes.",
    r"\A\s*```": "Remove the Markdown fence around the settings.",
    r"\A\s*(;|//)": "A comment starts with #.",
    r"\A\s*[\w-]+\s*:": "Write `key = value`, not `key: value`.",
    r"(?i)\A[^=]*=\s*(true|false|yes|no)\s*\Z": "Write true or false, in lower case.",
    r"\A[^=]*=\s*[0-9]+[ ,a-zA-Z]": "Write a number with no unit or comma, such as 30_000.",
    r"""\A[^=]*=[\s\[]*[^\s"'\[{]""": "Text goes in quotes.",
}


def load(path: Path, base: Config | None = None, *, before: Policy | None = None) -> Config:
    """Reads a config file. With `base`, a file that has no `[[repos]]` gives only its Policy and prompts.

    `before` is the Policy that this file would replace, if that is known.
    """
    try:
        with path.open("rb") as file:
            content = file.read(SIZE_MAX_BYTES + 1)
    except FileNotFoundError:
        raise UserError(
            f"{path} does not exist. Write one with `superagent init`, or name yours with --config."
        ) from None
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}.") from None
    try:
        config = parse(content, path.absolute().parent, base)
        _require_complete(set(_lines_of_places(_decoded(content))), config.policy, before or Policy())
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
    return config


def _require_complete(written: set[str], now: Policy, before: Policy) -> None:
    """Refuses a file that looks truncated. It is valid TOML, but its Policy would end every Ticket."""
    if not written:
        raise UserError("the file has no settings. Restore it, or write one with `superagent init`.")
    cut = "as if it were cut short. If you mean to end all their Tickets, write"
    if before.repos and "repos" not in written:
        raise UserError(f"the file has lost every repository, {cut} `repos = []` on its first line.")
    nobody = not (now.allowed or now.open or written & {"policy.allowed", "policy.open"})
    if nobody and before.repos and (before.allowed or before.open):
        raise UserError(f"the file has lost everyone who may ask, {cut} `allowed = []` under [policy].")


def parse(content: bytes, folder: Path, base: Config | None = None) -> Config:
    """Relative paths in the file are relative to `folder`."""
    if len(content) > SIZE_MAX_BYTES:
        raise UserError(f"the file is larger than {SIZE_MAX_BYTES // 1024} KiB.")
    text = _decoded(content)
    table = _toml(text)
    try:
        checked = _checked(table, inspect.type_info(_file_type()), "")
        config = msgspec.convert(checked, _file_type(), dec_hook=lambda _, typed: path_in(folder, typed))
        if base and not config.repos:
            config = msgspec.structs.replace(base, policy=config.policy, prompts=config.prompts)
        return with_money_caps(normalize(config, folder))
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at `$.")
        raise _located(place.rstrip("`"), f"{problem}.", text) from None
    except UserError as error:
        place, _, problem = str(error).partition(": ")
        raise _located(place, problem, text) from None


@functools.cache
def _file_type() -> type[Config]:
    """Config, with a section for each installed Source that has settings."""
    sections = [(name, spec.settings | None, None) for name, spec in installed().items() if spec.settings]
    return cast(type[Config], msgspec.defstruct("Config", sections, bases=(Config,), kw_only=True))


def _decoded(content: bytes) -> str:
    """Decodes the file. Outside quotes, no-break and full-width spaces become plain spaces."""
    try:
        text = io.TextIOWrapper(io.BytesIO(content), "utf-8-sig").read()
    except UnicodeDecodeError:
        raise UserError("the file is not UTF-8. Save it again as UTF-8.") from None
    spaces = f"{_LONG_TEXT_OR_COMMENT.pattern}|([\u00a0\u3000])"
    return re.sub(spaces, lambda match: " " if match[2] else match[0], text, flags=re.DOTALL)


def _toml(text: str) -> dict[str, Any]:
    too_deep = UserError("values are nested too deeply.")
    keys = (line.partition("=")[0] for line in _LONG_TEXT_OR_COMMENT.sub("x", text).split("\n"))
    # The parser's memory grows with the square of a key's depth.
    if any(key.count(".") > _DEPTH_MAX for key in keys):
        raise too_deep
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        problem, _, where = str(error).partition(" (at ")
    if where.startswith("end of"):
        raise UserError(
            f"not valid TOML: {problem}, at the end. Is a quote or bracket open, or the file cut?"
        )
    if not (at := re.match(r"line (\d+)", where)):
        raise UserError("not valid TOML: a number is too long.")
    line = text.split("\n")[int(at[1]) - 1][:1000]  # Never shown, as it may hold a secret.
    if re.match("Cannot (overwrite|declare|mutate|redefine)", problem):
        problem, hint = (
            "this key or table is given twice",
            "Merge the two, or write [[…]] for one of several.",
        )
    else:
        hint = next((hint for pattern, hint in _SYNTAX_HINTS.items() if re.search(pattern, line)), "")
    raise UserError(f"line {at[1]}: not valid TOML: {problem}. {hint}".strip())


def _located(place: str, problem: str, text: str) -> UserError:
    lines, within = _lines_of_places(text), _key(place)
    while within and within not in lines:
        within = within[: max(within.rfind("."), within.rfind("["), 0)]
    if not within:
        return UserError(f"{place}: {problem}")
    unnumbered = re.sub(r"\[\d+\]", "", place)
    return UserError(f"line {lines[within]}: {unnumbered}: {problem}")


def _lines_of_places(text: str) -> dict[str, int]:
    """The line of each setting, such as `policy.rules[1].listen`, in valid TOML. tomllib keeps no lines."""
    bare = _LONG_TEXT_OR_COMMENT.sub(lambda match: match[1] or "\n" * match[0].count("\n"), text)
    lines: dict[str, int] = {}
    counts, table = Counter[str](), ""
    for number, line in enumerate(bare.split("\n"), 1):
        if not (match := _HEADER_OR_KEY.match(line)):
            continue
        place, parts = "" if match[1] else table, (match[2] or match[3]).split(".")[:_DEPTH_MAX]
        for index, part in enumerate(parts, 1):
            place = f"{place}.{_key(part.strip(_PADDING))[:100]}".lstrip(".")
            lines.setdefault(place, number)
            if match[1] == "[[" and index == len(parts):
                counts[place] += 1
            if counts[place]:
                lines.setdefault(place := f"{place}[{counts[place] - 1}]", number)
        table = place if match[1] else table
    return lines


def _key(typed: str) -> str:
    return typed.lower().replace("-", "_")


def _checked(value: Any, kind: inspect.Type, place: str, described: str = "") -> Any:
    """Checks a value and returns its canonical form. Errors never quote the value, as it may be a secret."""
    value = value.strip() if isinstance(value, str) else value
    match kind:
        case inspect.Metadata(type=inner, extra_json_schema=schema):
            return _checked(value, inner, place, (schema or {}).get("description", ""))
        case inspect.UnionType(types=(inner, inspect.NoneType())):
            return _checked(value, inner, place)
        case inspect.VarTupleType(item_type=item) if isinstance(value, list):
            return [_checked(each, item, f"{place}[{index}]") for index, each in enumerate(value)]
        case inspect.VarTupleType(item_type=item):
            if isinstance(value, str) and re.search("[,，]", value):
                raise UserError(f'{place}: expected a list, such as ["one", "two"].')
            return [_checked(value, item, place)]
        case inspect.StructType() | inspect.DictType() if not isinstance(value, dict):
            raise UserError(f"{place}: expected a table, under one heading {_heading(place)}.")
        case inspect.StructType():
            return _table(value, kind, place)
        case inspect.DictType(value_type=item):
            return {key: _checked(each, item, f"{place}.{key}") for key, each in value.items()}
        case inspect.LiteralType(values=choices):
            if (typed := unicodedata.normalize("NFKC", str(value)).lower()) not in choices:
                names = [str(choice) for choice in choices]
                raise UserError(f"{place}: must be one of {', '.join(names)}.{_nearest(typed, names)}")
            return typed
        case inspect.BoolType():
            if str(value).lower() not in ("true", "false"):
                raise UserError(f"{place}: expected true or false.")
            return str(value).lower() == "true"
        case inspect.IntType() | inspect.FloatType():
            return _number(value, kind, place)
        case inspect.StrType() | inspect.CustomType():
            return _text(value, kind, place, described)
        case _:
            return value


def _number(value: Any, kind: inspect.IntType | inspect.FloatType, place: str) -> float:
    whole = isinstance(kind, inspect.IntType)
    number: float = int(value) if isinstance(value, str) and _NUMBER.fullmatch(value) else value
    if type(number) not in (int, float) or not abs(number) < 2**63 or (whole and number % 1):
        raise UserError(f"{place}: expected a {'whole ' if whole else ''}number, with no quotes or unit.")
    if kind.gt is not None and number <= kind.gt:
        raise UserError(f"{place}: must be more than {kind.gt:g}.")
    if kind.ge is not None and number < kind.ge:
        raise UserError(f"{place}: must be at least {kind.ge:g}.")
    return int(number) if whole else number


def _text(value: Any, kind: inspect.Type, place: str, described: str) -> str:
    if isinstance(value, int) and ".env." in place:
        return str(value).lower()
    if not isinstance(value, str) or "\0" in value:
        raise UserError(f"{place}: expected {described or 'text'}, in quotes.")
    pattern, longest = getattr(kind, "pattern", None), getattr(kind, "max_length", None)
    if not value and (pattern or isinstance(kind, inspect.CustomType)):
        raise UserError(f"{place}: is empty.")
    if (longest and len(value) > longest) or not re.search(pattern or "", value):
        raise UserError(f"{place}: expected {described or f'one line of up to {longest} characters'}.")
    if described == "host:port" and int(value.rpartition(":")[2]) > 65_535:
        raise UserError(f"{place}: a port is at most 65535.")
    return value


def _table(table: dict[str, Any], kind: inspect.StructType, place: str) -> dict[str, Any]:
    known, checked = _fields(kind, place), {}
    for typed, value in table.items():
        key, where = _key(typed), f"{place}.{typed[:100]}".lstrip(".")
        if key not in known:
            raise UserError(f"{where}: {_unknown_key_message(key, known, place)}")
        if key in checked:
            raise UserError(f"{where}: given twice.")
        checked[key] = _checked(value, known[key].type, where)
    if missing := [name for name, field in known.items() if field.required and name not in checked]:
        raise UserError(f"{place}: needs `{missing[0]}`.")
    return checked


def _unknown_key_message(key: str, known: Iterable[str], place: str) -> str:
    """The error message for a key that its table does not have."""
    homes = [(home, field) for home, field in settings() if field.name == key]
    if tables := [f"{home}.{key}".lstrip(".") for home, field in homes if _struct_in(field.type)]:
        return f"is in the wrong place. Write it as {' or '.join(map(_heading, tables))}."
    if homes:
        right = " or ".join(f"under {_heading(home)}" if home else "above every heading" for home, _ in homes)
        here = f"under {_heading(place)}" if place else "above every heading"
        return f"`{key}` belongs {right}, but is {here}.{_nearest(key, known, cutoff=0.7)}"
    if _SECRET_KEY.search(key) and not _nearest(key, known, cutoff=0.8):
        return "secrets do not go in this file. Set them in the environment."
    return f"unknown key.{_nearest(key, known) or ' Known here: ' + ', '.join(known) + '.'}"


def settings(kind: inspect.StructType | None = None, place: str = "") -> Iterator[tuple[str, inspect.Field]]:
    """Every key that a file may have, with the dotted name of its table."""
    for name, field in _fields(kind or _struct_in(inspect.type_info(_file_type())), place).items():
        yield place, field
        if inner := _struct_in(field.type):
            yield from settings(inner, f"{place}.{name}".lstrip("."))


def _fields(kind: inspect.StructType | None, place: str) -> dict[str, inspect.Field]:
    fields = kind.fields if kind else ()
    derived = {
        "policy": ("repos", "mcp", "unlisted_reach_all"),
        "policy.limits": ("currency",),
        "policy.daily": ("currency",),
    }.get(_key(place), ())
    return {each.name: each for each in fields if each.name not in derived}


def _struct_in(kind: inspect.Type) -> inspect.StructType | None:
    match kind:
        case inspect.UnionType(types=(inner, _)) | inspect.VarTupleType(item_type=inner):
            return _struct_in(inner)
    return kind if isinstance(kind, inspect.StructType) else None


def _heading(place: str) -> str:
    name = re.sub(r"\[\d+\]", "", _key(place))
    several = (
        f"{home}.{f.name}".lstrip(".") for home, f in settings() if type(f.type) is inspect.VarTupleType
    )
    return f"[[{name}]]" if name in several else f"[{name}]"


def _nearest(typed: str, names: Iterable[str], cutoff: float = 0.6) -> str:
    nearest = difflib.get_close_matches(typed[:100], list(names), n=1, cutoff=cutoff)
    return f" Did you mean `{nearest[0]}`?" if nearest else ""
