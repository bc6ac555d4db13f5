"""The everyday part of CEL's grammar, as a tree. It is given only what CEL itself has accepted."""

import re
from typing import Any, NamedTuple

_TOKEN = re.compile(r"""[A-Za-z_]\w*|\d[\w.]*|"[^"\\\0\n]*"|'[^'\\\0\n]*'|&&|\|\||[=!<>]=|\S""", re.ASCII)
_CONSTANTS = {"true": True, "false": False}
_LEVELS = (("||",), ("&&",), ("==", "!=", "<", "<=", ">", ">=", "in"), ("+", "-"), ("*",))
"""The binary operators, loosest first."""


class Uncommon(Exception):
    """An expression, or a value in one, that is left to CEL."""


class Node(NamedTuple):
    kind: str
    """An operator; `name`, `constant`, `field`, `list` or `map`; a function as `size()`; or a method as `.size()`."""
    parts: tuple["Node", ...] = ()
    value: Any = None
    """The name, the constant, the field, or a map's keys."""


def tree(source: str) -> Node:
    """Raises `Uncommon` on anything else: an escape in a string, a double, a comment."""
    parser = _Parser(source)
    node = parser.expression()
    parser.expect("")
    return node


class _Parser:
    def __init__(self, source: str) -> None:
        self._tokens = ["", *reversed(_TOKEN.findall(source))]

    def expression(self) -> Node:
        node = self._binary(0)
        if not self._takes("?"):
            return node
        chosen = self._binary(0)
        self.expect(":")
        return Node("?", (node, chosen, self.expression()))

    def expect(self, token: str) -> None:
        if not self._takes(token):
            raise Uncommon

    def _takes(self, token: str) -> bool:
        if is_next := self._tokens[-1] == token:
            self._tokens.pop()
        return is_next

    def _binary(self, level: int) -> Node:
        if level == len(_LEVELS):
            return Node("!", (self._member(),)) if self._takes("!") else self._member()
        node = self._binary(level + 1)
        while self._tokens[-1] in _LEVELS[level]:
            node = Node(self._tokens.pop(), (node, self._binary(level + 1)))
        return node

    def _member(self) -> Node:
        node = self._primary()
        while self._tokens[-1] in (".", "["):
            if self._takes("["):
                node = Node("[?]" if self._takes("?") else "[]", (node, *self._items("]")))
                continue
            self.expect(".")
            if not (name := self._tokens.pop()).isidentifier():
                raise Uncommon
            node = Node(f".{name}()", (node, *self._items(")"))) if self._takes("(") else Node("field", (node,), name)
        return node

    def _primary(self) -> Node:
        token = self._tokens.pop()
        if token == "(":
            node = self.expression()
            self.expect(")")
            return node
        if token == "[":
            return Node("list", self._items("]"))
        if token == "{":
            return self._map()
        if token in _CONSTANTS:
            return Node("constant", value=_CONSTANTS[token])
        if token.isdecimal():
            return Node("constant", value=int(token))
        if len(token) > 1 and token[0] in "\"'":
            return Node("constant", value=token[1:-1])
        if not token.isidentifier():
            raise Uncommon
        return Node(f"{token}()", self._items(")")) if self._takes("(") else Node("name", value=token)

    def _map(self) -> Node:
        entries: dict[str, Node] = {}
        while not self._takes("}"):
            if entries:
                self.expect(",")
            key = self._primary()
            if key.kind != "constant" or not isinstance(key.value, str) or key.value in entries:
                raise Uncommon
            self.expect(":")
            entries[key.value] = self.expression()
        return Node("map", tuple(entries.values()), list(entries))

    def _items(self, end: str) -> tuple[Node, ...]:
        items: list[Node] = []
        while not self._takes(end):
            if items:
                self.expect(",")
            items.append(self.expression())
        return tuple(items)
