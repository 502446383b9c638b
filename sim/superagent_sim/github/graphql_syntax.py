"""A parser for the part of GraphQL that clients of the simulator use: one operation and its fragments."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

from superagent_sim.server import Json

_TOKEN = re.compile(r'#[^\n]*|"(?:[^"\\]|\\.)*"|\.\.\.|-?\w+|[^\s,]')


class QueryError(Exception):
    pass


@dataclass
class Field:
    name: str
    alias: str
    arguments: Json
    selections: list["Field | Fragment"]


@dataclass
class Fragment:
    on: str = ""
    selections: list["Field | Fragment"] = field(default_factory=list)


class Parser:
    def __init__(self, query: str, variables: Json) -> None:
        self._tokens: list[str] = [
            token for token in reversed(_TOKEN.findall(query)) if not token.startswith("#")
        ]
        self._given = variables
        self._variables: Json = {}
        self._fragments: dict[str, Fragment] = {}

    def operation(self) -> Fragment:
        """The operation, as a fragment on Query or Mutation."""
        operation = Fragment()
        while self._tokens:
            if self._skip("fragment"):
                fragment = self._fragments.setdefault(self._name(), Fragment())
                self._expect("on")
                fragment.on, fragment.selections = self._name(), self._selections()
                continue
            operation.on = "Mutation" if self._skip("mutation") else "Query"
            self._skip("query")
            if self._peek() not in ("(", "{"):
                self._name()
            if self._skip("("):
                while not self._skip(")"):
                    self._declare()
            operation.selections = self._selections()
        if not operation.on:
            raise QueryError("A query attribute must be specified and must be a string.")
        return operation

    def _peek(self) -> str:
        return self._tokens[-1] if self._tokens else ""

    def _skip(self, token: str) -> bool:
        return self._peek() == token and bool(self._tokens.pop())

    def _expect(self, token: str) -> None:
        if not self._skip(token):
            raise QueryError(f'Parse error on "{self._peek()}": expected "{token}"')

    def _name(self) -> str:
        if not self._peek().isidentifier():
            raise QueryError(f'Parse error on "{self._peek()}": expected a name')
        return self._tokens.pop()

    def _declare(self) -> None:
        self._expect("$")
        name = self._name()
        self._expect(":")
        last = ""
        while self._peek() not in ("$", ")", "=", ""):
            last = self._tokens.pop()
        self._variables[name] = self._given.get(name, self._value() if self._skip("=") else None)
        if last == "!" and self._variables[name] is None:
            raise QueryError(f"Variable ${name} was provided invalid value")

    def _selections(self) -> list[Field | Fragment]:
        self._expect("{")
        selections: list[Field | Fragment] = []
        while not self._skip("}"):
            if not self._skip("..."):
                selections.append(self._field())
            elif self._skip("on"):
                selections.append(Fragment(self._name(), self._selections()))
            else:
                selections.append(self._fragments.setdefault(self._name(), Fragment()))
        return selections

    def _field(self) -> Field:
        alias = self._name()
        name = self._name() if self._skip(":") else alias
        arguments = self._pairs(")") if self._skip("(") else {}
        return Field(name, alias, arguments, self._selections() if self._peek() == "{" else [])

    def _pairs(self, end: str) -> Json:
        pairs = {}
        while not self._skip(end):
            name = self._name()
            self._expect(":")
            pairs[name] = self._value()
        return pairs

    def _value(self) -> Any:
        if self._skip("$"):
            if (name := self._name()) not in self._variables:
                raise QueryError(f"Variable ${name} is used but not declared")
            return self._variables[name]
        if self._skip("{"):
            return self._pairs("}")
        if self._skip("["):
            items = []
            while not self._skip("]"):
                items.append(self._value())
            return items
        try:
            value = json.loads(self._peek())
        except ValueError:
            return self._name()
        self._tokens.pop()
        return value
