"""Reads the dependencies in a manifest, validates edits to them, and applies those to a copy. Pure.

No manifest that the model wrote is sent to a networked sandbox. The base's copy is, with the valid edits.
"""

import ast
import configparser
import functools
import json
import re
import tomllib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple
from xml.etree import ElementTree

from superagent_events.base import Value

Key = tuple[str, ...]
"""The section, then the dependency's name. In a list of requirements, the whole requirement is the name."""
Entries = dict[Key, Any]
_TEXT_MAX = 300
LISTED = ""
"""The value of an entry in a list."""
_PYTHON_RANGE = ("project", "requires-python")
"""It names no package, but lock files are resolved for it."""


class Edit(Value, frozen=True, kw_only=True):
    path: str
    key: Key
    value: Any
    """None if the entry was removed."""
    index: int = 0
    """The entry's position in its section. Poetry's lock file holds a hash that depends on the order."""

    @property
    def words(self) -> str:
        value = self.value if isinstance(self.value, str) else json.dumps(self.value, default=str)
        if self.value is None:
            return f"without {self.key[-1]}"
        return f"{self.key[-1]} {value}" if value else self.key[-1]

    @property
    def only_relocks(self) -> bool:
        """Whether the edit needs no package, and only leaves a lock file out of date."""
        return self.value is None or self.key == _PYTHON_RANGE

    @property
    def adds(self) -> bool:
        """Whether the edit adds or changes a dependency. A list of the project's own features does not."""
        return not self.only_relocks and not isinstance(self.value, list)

    @property
    def line(self) -> str:
        return f"{self.words} ({' '.join(filter(None, (self.path, '.'.join(self.key[:-1]))))})"


class Format(NamedTuple):
    read: Callable[[str], Entries]
    admits: Callable[[Edit, Any], bool]
    """Says whether an edit may be sent. Its second argument is the entry's old value."""
    write: Callable[[str, Sequence[Edit]], str] | None = None
    """None for a file that is never sent: it is code, or its entries are all that the manager needs."""


def _matches(pattern: str, text: object) -> bool:
    return isinstance(text, str) and len(text) <= _TEXT_MAX and bool(re.fullmatch(pattern, text, re.ASCII))


# None of these has a character that could make a URL, a path, an option or a variable.
NAME = r"\w[\w.-]*"
_RANGE = r"(?![.-])[\w .,*+^~<>=!|-]*"
_CONDITION = r"""(?!.* -)[\w .,*<>=!~()'"-]*"""
REQUIREMENT = rf"{NAME} ?(\[[\w ,.-]*\])? *(\(?[<>=!~][\w .,*+<>=!~]*\)?)? *(;{_CONDITION})?"
NPM_NAME = rf"(@{NAME}/)?{NAME}"
NPM_RANGE = rf"(workspace:|catalog:|npm:{NPM_NAME}@)?{_RANGE}"
GO_MODULE = rf"{NAME}(/[\w.~-]+)*"
COORDINATE = rf"{NAME}:{NAME}:\w[\w.+-]*"
_FEATURE = r"(dep:)?\w[\w.+-]*(\??/\w[\w.+-]*)?"
_FIELDS = {
    "version": _RANGE,
    "python": _RANGE,
    "markers": _CONDITION,
    **dict.fromkeys(("features", "extras"), _FEATURE),
    # The last three can only name an index that the base configures.
    **dict.fromkeys(("package", "platform", "registry", "source", "index"), NAME),
}
_SWITCHES = ("optional", "workspace", "default-features", "default_features", "allow-prereleases")


def _admits_toml(edit: Edit, old: Any) -> bool:
    *section, name = edit.key
    if not all(_matches(_CONDITION, part) for part in section):
        return False
    if edit.value == LISTED:
        return _matches(REQUIREMENT, name)
    if isinstance(edit.value, dict):
        kept = old if isinstance(old, dict) else {}
        fields = (_admits_field(*each) for each in edit.value.items() if each not in kept.items())
        return _matches(NAME, name) and all(fields)
    return _matches(NAME, name) and _admits_field(
        "features" if isinstance(edit.value, list) else "version", edit.value
    )


def _admits_field(name: str, value: Any) -> bool:
    if isinstance(value, bool):
        return name in _SWITCHES
    values = value if isinstance(value, list) else [value]
    return name in _FIELDS and all(_matches(_FIELDS[name], each) for each in values)


def _sections(tree: Any, pattern: Sequence[str], above: Key = ()) -> Iterator[tuple[Key, Any]]:
    if not pattern:
        yield above, tree
    elif isinstance(tree, dict):
        for name in tree:
            if pattern[0] in ("*", name):
                yield from _sections(tree[name], pattern[1:], (*above, name))


def _read_tree(load: Callable[[str], Any], patterns: Sequence[str], text: str) -> Entries:
    tree, entries = load(text), Entries()
    for pattern in patterns:
        for section, found in _sections(tree, pattern.split(".")):
            if isinstance(found, list):
                entries |= {(*section, each): LISTED for each in found if isinstance(each, str)}
            elif isinstance(found, dict):
                entries |= {
                    (*section, name): "*" if value in ("", None) else value for name, value in found.items()
                }
            elif section == _PYTHON_RANGE:
                entries[section] = found
    return entries


def _edit_tree(tree: dict[str, Any], edits: Sequence[Edit]) -> dict[str, Any]:
    for edit in edits:
        *above, section, name = edit.key
        parent = functools.reduce(lambda table, part: table.setdefault(part, {}), above, tree)
        found = parent.setdefault(section, [] if edit.value == LISTED else {})
        if isinstance(found, list):
            found.remove(name) if edit.value is None else found.insert(edit.index, name)
        elif edit.value is None:
            del found[name]
        else:
            found[name] = edit.value
    return tree


def dump_toml(tree: dict[str, Any]) -> str:
    import tomlkit  # Slow to import.

    return tomlkit.dumps(tree)


def _toml(*patterns: str) -> Format:
    return Format(
        functools.partial(_read_tree, tomllib.loads, patterns),
        _admits_toml,
        lambda text, edits: dump_toml(_edit_tree(tomllib.loads(text), edits)),
    )


def _write_json(text: str, edits: Sequence[Edit]) -> str:
    """Keeps the indent, because npm gives the lock file the same."""
    indent = re.search(r"^[ \t]+", text, re.MULTILINE)
    return json.dumps(_edit_tree(json.loads(text), edits), indent=indent[0] if indent else 2) + "\n"


def _listed(lines: Sequence[str], *section: str) -> Entries:
    """Entries for the lines of a requirements list, without comments and hashes."""
    bare = (re.sub(r"(^|\s)#.*|\s--hash[= ]\S+", "", line).strip() for line in lines)
    return {(*section, line): LISTED for line in bare if line}


def _read_requirements(text: str) -> Entries:
    lines = re.sub(r"\\\r?\n", " ", text).splitlines()
    return _listed([line for line in lines if not re.match(r"-[rc]\s", line)])


def _read_setup_cfg(text: str) -> Entries:
    config = configparser.ConfigParser(interpolation=None)
    config.read_string(re.sub(r"[^\S\n]{20,}", " ", text))  # The parser is slow on a long run of spaces.
    entries = _listed(config.get("options", "install_requires", fallback="").splitlines(), "install_requires")
    for extra, lines in config.items("options.extras_require") if "options.extras_require" in config else ():
        entries |= _listed(lines.splitlines(), extra)
    return entries


def _read_setup_py(text: str) -> Entries:
    """The strings in lists under a keyword or variable such as `install_requires`. The file is never run."""
    entries = Entries()
    for node in ast.walk(ast.parse(text)):
        match node:
            case ast.keyword(arg=str(name)) | ast.Assign(targets=[ast.Name(id=name)]) if re.search(
                "require|deps|dependencies|extras", name, re.IGNORECASE
            ):
                lists = (each.elts for each in ast.walk(node) if isinstance(each, ast.List | ast.Tuple))
                items = (item.value for each in lists for item in each if isinstance(item, ast.Constant))
                entries |= _listed([item for item in items if isinstance(item, str)], name.lower())
    return entries


_GO_BLOCK = re.compile(r"^require\s*\(.*?(?:^\)|\Z)|^require\s.*?$", re.MULTILINE | re.DOTALL)
_GO_LINE = re.compile(r"^(?:require)?[ \t]*([^\s()/]\S*)[ \t]+([^\s(]+)(.*)$", re.MULTILINE)
_GO_VERSION = re.compile(r"^go \S+", re.MULTILINE)


def _go_requirements(text: str) -> dict[str, re.Match[str]]:
    blocks = _GO_BLOCK.finditer(text)
    return {line[1]: line for block in blocks for line in _GO_LINE.finditer(text, *block.span())}


def _read_go(text: str) -> Entries:
    """Reads the direct requirements. Go maintains the indirect ones itself."""
    return {(name,): line[2] for name, line in _go_requirements(text).items() if "indirect" not in line[3]}


def _require(text: str, name: str, version: str | None, comment: str = "") -> str:
    lines = _go_requirements(text)
    if line := lines.get(name):
        if version is None:
            return text[: line.start()] + text[line.end() + 1 :]
        return text[: line.start(2)] + version + text[line.end(2) :]
    alike = [
        each for each in lines.values() if each[0][0] == "\t" and ("indirect" in each[3]) == bool(comment)
    ]
    if not alike:
        return f"{text.rstrip()}\n\nrequire (\n\t{name} {version}{comment}\n)\n"
    at = next((each.start() for each in alike if each[1] > name), alike[-1].end() + 1)
    return f"{text[:at]}\t{name} {version}{comment}\n{text[at:]}"


def _write_go(text: str, edits: Sequence[Edit]) -> str:
    for edit in edits:
        text = _require(text, edit.key[-1], edit.value)
    return text


def with_go_requirements(text: str, sent: str, resolved: str) -> str:
    """The model's go.mod, with the versions and indirect requirements that Go changed in the copy."""
    before = _go_requirements(sent)
    for name, line in _go_requirements(resolved).items():
        if name not in before or before[name][2] != line[2]:
            text = _require(text, name, line[2], " // indirect" if "indirect" in line[3] else "")
    if (version := _GO_VERSION.search(resolved)) and version[0] not in sent.splitlines():
        text = _GO_VERSION.sub(lambda _: version[0], text)
    return text


_POM_FIELDS = ("version", "scope", "type", "classifier", "optional", "systemPath")
_POM_VALUE = rf"[\w.,+\[\]()-]+|\$\{{(?!env\.|settings\.){NAME}\}}"


def _parse_pom(text: str) -> ElementTree.Element:
    project = ElementTree.fromstring(text)
    for element in project.iter():
        element.tag = element.tag.rpartition("}")[2]
    return project


def _artifact(dependency: ElementTree.Element) -> str:
    return ":".join(dependency.findtext(tag, "").strip() for tag in ("groupId", "artifactId"))


def _read_pom(text: str) -> Entries:
    project, entries = _parse_pom(text), Entries()
    for section in ("dependencies", "dependencyManagement/dependencies"):
        for each in project.iterfind(f"{section}/dependency"):
            fields = {tag: value.strip() for tag in _POM_FIELDS if (value := each.findtext(tag))}
            entries[(*section.split("/"), _artifact(each))] = fields
    versions = (each for each in project.iterfind("properties/*") if "version" in each.tag.lower())
    return entries | {("properties", each.tag): (each.text or "").strip() for each in versions}


def _admits_pom(edit: Edit, old: Any) -> bool:
    values = edit.value if isinstance(edit.value, dict) else {"version": edit.value}
    plain = all(_matches(_POM_VALUE, value) for value in values.values())
    return plain and "systemPath" not in values and _matches(rf"{NAME}(:{NAME})?", edit.key[-1])


def _child(parent: ElementTree.Element, tag: str) -> ElementTree.Element:
    found = parent.find(tag)
    return ElementTree.SubElement(parent, tag) if found is None else found


def _write_pom(text: str, edits: Sequence[Edit]) -> str:
    project = _parse_pom(text)
    for edit in edits:
        *section, name = edit.key
        parent = functools.reduce(_child, section, project)
        parent[:] = [each for each in parent if name not in (each.tag, _artifact(each))]
        if isinstance(edit.value, dict):
            dependency = ElementTree.SubElement(parent, "dependency")
            group, _, artifact = name.partition(":")
            for tag, value in ({"groupId": group, "artifactId": artifact} | edit.value).items():
                _child(dependency, tag).text = value
        elif edit.value is not None:
            _child(parent, name).text = edit.value
    return ElementTree.tostring(project, encoding="unicode")


def _read_gradle(text: str) -> Entries:
    return _listed(re.findall(rf"""["']({COORDINATE})["']""", text))


def _read_catalog(text: str) -> Entries:
    """Gradle's version catalog."""
    catalog, found = tomllib.loads(text), []
    for library in catalog.get("libraries", {}).values():
        if isinstance(library, dict):
            version = library.get("version")
            if isinstance(version, dict):
                version = catalog.get("versions", {}).get(version.get("ref"))
            module = library.get("module") or f"{library.get('group')}:{library.get('name')}"
            library = f"{module}:{version}" if isinstance(version, str) else ""
        found.append(library)
    return _listed(found)


def _named(pattern: str) -> Callable[[Edit, Any], bool]:
    return lambda edit, _: (
        _matches(pattern, edit.key[-1]) and all(_matches(NAME, part) for part in edit.key[:-1])
    )


_CARGO = ("dependencies", "dev-dependencies", "build-dependencies")
_NPM = ("dependencies", "devDependencies", "optionalDependencies", "peerDependencies")
REQUIREMENTS_FILE = r"[^/]*requirements[^/]*\.(txt|in)|requirements/[^/]+\.(txt|in)"
_FORMATS = {
    r"pyproject\.toml": _toml(
        ".".join(_PYTHON_RANGE),
        "project.dependencies",
        "project.optional-dependencies.*",
        "dependency-groups.*",
        *(f"tool.uv.{kind}-dependencies" for kind in ("dev", "constraint", "override")),
        *(f"tool.poetry.{name}" for name in ("dependencies", "dev-dependencies", "extras")),
        "tool.poetry.group.*.dependencies",
        "tool.flit.metadata.requires",
        "tool.flit.metadata.requires-extra.*",
        "tool.pdm.dev-dependencies.*",
        *(f"tool.hatch.envs.*.{name}" for name in ("dependencies", "extra-dependencies")),
    ),
    "Pipfile": _toml("packages", "dev-packages"),
    REQUIREMENTS_FILE: Format(_read_requirements, _named(REQUIREMENT)),
    r"setup\.cfg": Format(_read_setup_cfg, _named(REQUIREMENT)),
    r"setup\.py": Format(_read_setup_py, _named(REQUIREMENT)),
    r"package\.json": Format(
        functools.partial(_read_tree, json.loads, (*_NPM, "overrides", "resolutions", "pnpm.overrides")),
        lambda edit, _: _matches(NPM_NAME, edit.key[-1]) and _matches(NPM_RANGE, edit.value),
        _write_json,
    ),
    r"Cargo\.toml": _toml(
        *_CARGO, *(f"target.*.{name}" for name in _CARGO), "workspace.dependencies", "features"
    ),
    r"go\.mod": Format(
        _read_go,
        lambda edit, _: _matches(GO_MODULE, edit.key[-1]) and _matches(r"\w[\w.+-]*", edit.value),
        _write_go,
    ),
    r"pom\.xml": Format(_read_pom, _admits_pom, _write_pom),
    r"build\.gradle(\.kts)?": Format(_read_gradle, _named(COORDINATE)),
    r"[^/]*\.versions\.toml": Format(_read_catalog, _named(COORDINATE)),
}
UNREADABLE = (ValueError, SyntaxError, configparser.Error, RecursionError, TypeError, AttributeError)
"""What reading or editing a malformed manifest raises."""


def ends_in(pattern: str, path: str) -> bool:
    return bool(pattern and re.search(rf"(?:^|/)(?:{pattern})\Z", path))


def format_of(path: str) -> Format | None:
    return next((form for pattern, form in _FORMATS.items() if ends_in(pattern, path)), None)


def edits_between(path: str, old: str | None, new: str) -> tuple[list[Edit], list[Edit]]:
    """The edits that may be sent, removals first, and those that may not. `old` is None for a new file."""
    form = format_of(path)
    assert form is not None
    before, after = form.read(old) if old is not None else {}, form.read(new)
    admitted = [Edit(path=path, key=key, value=None) for key in before if key not in after]
    refused, places = list[Edit](), dict[Key, int]()
    # A new file has no copy in the base to make the edits in.
    sendable = old is not None or (form.write is None and _matches(r"[\w./-]+", path))
    for key, value in after.items():
        places[key[:-1]] = index = places.get(key[:-1], -1) + 1
        if before.get(key) != value:
            edit = Edit(path=path, key=key, value=value, index=index)
            (admitted if sendable and form.admits(edit, before.get(key)) else refused).append(edit)
    return admitted, [edit for edit in refused if not edit.only_relocks]
