"""The part of a tree that fits on a page, and its forms as text and DOT."""

from __future__ import annotations

import heapq
import itertools
from typing import NamedTuple

import numpy as np

from streamctx import settings, text
from streamctx.symbols import Symbol
from streamctx.trees.shapes import Nodes

_GUESSES = 4
_LONGEST_SYMBOL = 40  # characters
_LONGEST_NAME = 70


class Line(NamedTuple):
    """One context. Lines come depth first."""

    parent: int  # a line; -1 for the root
    context: tuple[Symbol, ...]
    total: float
    shares: dict[Symbol, float]  # of its successors
    hidden: int  # children left out
    name: str = ""
    summary: str = ""


def outline(nodes: Nodes, limit: int) -> list[Line]:
    """The leaves that gain most over the root, with the contexts on the way to them."""
    shown = _most_telling(nodes, settings.whole("limit", limit, 1))
    lines: list[Line] = []
    todo = [(0, -1)]
    while todo:
        node, parent = todo.pop()
        children, total = nodes.children(node), nodes.total(node)
        visible = sorted(shown.intersection(children), key=lambda c: (nodes.total(c), -c))
        todo += [(child, len(lines)) for child in visible]
        shares = {symbol: count / total for symbol, count in nodes.counted(node).items()}
        lines.append(Line(parent, nodes.context(node), total, shares, len(children) - len(visible)))
    return _labelled(lines)


def _labelled(lines: list[Line]) -> list[Line]:
    """A symbol has one name throughout, and no other has that name."""
    guesses = [heapq.nlargest(_GUESSES, line.shares, key=line.shares.__getitem__) for line in lines]
    in_contexts = dict.fromkeys(symbol for line in lines for symbol in line.context)
    names = text.short_names([*in_contexts, *itertools.chain(*guesses)], _LONGEST_SYMBOL)
    separator = text.separator(names[symbol] for symbol in in_contexts)

    def labelled(line: Line, best: list[Symbol]) -> Line:
        oldest, *rest = [names[symbol] for symbol in line.context] or ["(empty)"]
        later = text.shortened(separator.join(rest), _LONGEST_NAME - len(oldest))
        shares = ", ".join(f"{names[symbol]} {line.shares[symbol]:.0%}" for symbol in best)
        more = f"  [children not shown: {line.hidden:,}]" if line.hidden else ""
        return line._replace(
            name=oldest + separator + later if rest else oldest,
            summary=f"n={line.total:,.0f}  {shares}{more}" if shares else "never seen",
        )

    return list(map(labelled, lines, guesses))


def _most_telling(nodes: Nodes, limit: int) -> set[int]:
    leaves, shown = nodes.leaves(), {0}
    for node in leaves[np.argsort(-nodes.gains()[leaves], kind="stable")][:limit].tolist():
        way = []
        while node not in shown:
            way.append(node)
            node = nodes.parent(node)
        shown.update(way[::-1][: limit - len(shown)])
    return shown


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
