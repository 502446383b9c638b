"""Reads `superagent.toml` as people type it, or says where it is wrong."""

import difflib
import re
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec
from msgspec import inspect

from superagent_runtime.errors import UserError
from superagent_runtime.settings import Config
from superagent_runtime.spelling import tidy

SIZE_MAX_BYTES = 256 * 1024
_SECRET_KEY = re.compile(r"key|token$|secret|password", re.IGNORECASE)


def load(path: Path, base: Config | None = None) -> Config:
    """With `base`, a file that has no `[[repos]]` gives only its Policy and its prompts."""
    try:
        with path.open("rb") as file:
            content = file.read(SIZE_MAX_BYTES + 1)
    except FileNotFoundError:
        raise UserError(f"{path} does not exist. Name the config file with --config.") from None
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}.") from None
    try:
        return parse(content, path.absolute().parent, base)
    except UserError as error:
        raise UserError(f"{path}: {error}") from None


def parse(content: bytes, folder: Path, base: Config | None = None) -> Config:
    """Relative paths in the file are relative to `folder`."""
    if len(content) > SIZE_MAX_BYTES:
        raise UserError(f"the file is larger than {SIZE_MAX_BYTES // 1024} KiB.")
    try:
        table = tomllib.loads(content.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise UserError("the file is not UTF-8. Save it again as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"not valid TOML: {error}.") from None
    except RecursionError:
        raise UserError("values are nested too deeply.") from None
    checked = _checked(table, inspect.type_info(Config), "")
    try:
        config = msgspec.convert(checked, Config, dec_hook=lambda _, value: folder / Path(value).expanduser())
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at `$.")
        raise UserError(f"{place.rstrip('`') or 'top level'}: {problem}.") from None
    if base and not config.repos:
        config = msgspec.structs.replace(base, policy=config.policy, prompts=config.prompts)
    return tidy(config, folder)


def _checked(value: Any, kind: inspect.Type, place: str) -> Any:
    """Refuses unknown keys and choices, naming the nearest right one. Letter case does not matter."""
    match kind:
        case inspect.Metadata(type=inner, extra_json_schema=schema):
            if (
                schema
                and isinstance(inner, inspect.StrType)
                and not re.search(inner.pattern or "", str(value))
            ):
                raise UserError(f"{place}: expected {schema['description']}.")
            return _checked(value, inner, place)
        case inspect.UnionType(types=(inner, _)):
            return _checked(value, inner, place)
        case inspect.VarTupleType(item_type=item):
            items = value if isinstance(value, list) else [value]
            return [_checked(each, item, f"{place}[{index}]") for index, each in enumerate(items)]
        case inspect.LiteralType(values=choices) if isinstance(value, str):
            if value.strip().lower() not in choices:
                names = [str(choice) for choice in choices]
                raise UserError(f"{place}: must be one of {', '.join(names)}.{_nearest(value, names)}")
            return value.strip().lower()
        case inspect.StructType(fields=fields) if isinstance(value, dict):
            known = {each.name: each.type for each in fields if (place, each.name) != ("policy", "repos")}
            return _checked_table(value, known, place)
        case _:
            return value.strip() if isinstance(value, str) else value


def _checked_table(table: dict[str, Any], known: dict[str, inspect.Type], place: str) -> dict[str, Any]:
    checked = {}
    for typed, value in table.items():
        key, where = typed.lower().replace("-", "_"), f"{place}.{typed}".lstrip(".")
        if key not in known and _SECRET_KEY.search(key) and not _nearest(key, known, cutoff=0.8):
            raise UserError(f"{where}: secrets do not go in this file. Set them in the environment.")
        if key not in known:
            raise UserError(
                f"{where}: unknown key.{_nearest(key, known) or f' Known here: {_listed(known)}.'}"
            )
        if key in checked:
            raise UserError(f"{where}: given twice.")
        checked[key] = _checked(value, known[key], where)
    return checked


def _nearest(typed: str, names: Iterable[str], cutoff: float = 0.6) -> str:
    nearest = difflib.get_close_matches(typed.lower()[:100], list(names), n=1, cutoff=cutoff)
    return f" Did you mean `{nearest[0]}`?" if nearest else ""


def _listed(names: Iterable[str]) -> str:
    return ", ".join(names)
