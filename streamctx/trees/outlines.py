"""The part of a tree that fits on a page, and its forms as text and DOT."""

from __future__ import annotations

import heapq
from typing import TYPE_CHECKING, NamedTuple

from streamctx import settings, text
from streamctx.symbols import Symbol

if TYPE_CHECKING:
    from streamctx.trees.tree import Tree

_GUESSES = 4
_LONGEST_NAME = 60


class Line(NamedTuple):
    """One context. Lines come depth first."""

    parent: int  # a line; -1 for the root
    context: tuple[Symbol, ...]
    total: float
    guesses: list[tuple[Symbol, float]]  # its commonest successors, with their shares
    hidden: int  # children left out

    @property
    def name(self) -> str:
        return shortened(text.show_context(self.context), _LONGEST_NAME)

    @property
    def summary(self) -> str:
        shares = ", ".join(f"{shortened(text.show(s), 30)} {p:.0%}" for s, p in self.guesses)
        more = f"  [children not shown: {self.hidden:,}]" if self.hidden else ""
        return f"n={self.total:,.0f}  {shares}{more}" if shares else "never seen"


def shortened(name: str, length: int) -> str:
    return name if len(name) <= length else f"{name[: length // 2]}...{name[3 - length // 2 :]}"


def outline(tree: Tree, limit: int) -> list[Line]:
    """The commonest contexts. No context is commoner than its parent, so they form a tree."""
    limit = settings.whole("limit", limit, 1)
    shown: set[int] = set()
    frontier = [(0.0, 0)]
    while frontier and len(shown) < limit:
        node = heapq.heappop(frontier)[1]
        shown.add(node)
        for child in tree._below(node):
            heapq.heappush(frontier, (-tree._total(child), child))
    lines: list[Line] = []
    todo = [(0, -1)]
    while todo:
        node, parent = todo.pop()
        children, total = tree._below(node), tree._total(node)
        visible = sorted(shown.intersection(children), key=lambda c: (tree._total(c), -c))
        todo += [(child, len(lines)) for child in visible]
        best = heapq.nlargest(_GUESSES, tree._counted(node).items(), key=lambda item: item[1])
        guesses = [(symbol, count / total) for symbol, count in best]
        lines.append(
            Line(parent, tree._context(node), total, guesses, len(children) - len(visible))
        )
    return lines


def to_text(lines: list[Line], heading: str) -> str:
    rows = [("  " * min(len(line.context), 32) + line.name, line.summary) for line in lines]
    return f"{heading}\n{text.table(rows, '<<')}"


def to_dot(lines: list[Line], heading: str) -> str:
    def quoted(*labels: str) -> str:
        # Graphviz reads HTML entities even in plain strings.
        escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
        return '"' + "\\n".join(label.translate(escapes) for label in labels) + '"'

    statements = [f"rankdir=LR; labelloc=t; label={quoted(heading)}", "node [shape=box]"]
    for index, line in enumerate(lines):
        statements.append(f"n{index} [label={quoted(line.name, line.summary)}]")
        if index:
            statements.append(f"n{line.parent} -> n{index}")
    return "digraph tree {\n" + "".join(f"  {statement};\n" for statement in statements) + "}\n"
