"""Which fields moved a prediction, and how far."""

from __future__ import annotations

from typing import Any

import numpy as np

from streamctx import text
from streamctx.engine.fields.stage import Stage
from streamctx.kernels.codes import END_CODE
from streamctx.kernels.fields import layout
from streamctx.kernels.fields.layout import FIELD_INPUTS, FIRST_FIELD_INPUT, PANEL

SLIGHT = 0.05  # in nats; a field that moves no odds by more is not listed
_OWN = {
    layout.AGE: "(age)",
    layout.AGE_AND_LAST: "(age)",
    layout.HOUR: "(hour)",
    layout.WEEKDAY: "(weekday)",
    layout.GAP: "(gap)",
    layout.GAP_AND_PAIR: "(gap)",
}


def describe_fields(stage: Stage, symbols: list[Any]) -> str:
    """After `weigh`. The symbols that each field raised and lowered most, and by what factor.

    A factor is against the mean over the candidates, by their probabilities before and after.
    """
    store = stage.store
    if not store.is_corrected:
        return ""
    codes = [*range(END_CODE, END_CODE + PANEL), *store.guests[: store.n_guests].tolist()]
    before = store.before[: len(codes)]
    after = store.after[: len(codes)]
    lanes = np.flatnonzero(np.maximum(before, after) >= 0.01)
    rows = []
    for name, scores in _scores(stage).items() if len(lanes) else ():
        moves = (scores[: len(codes)] - scores[: len(codes)] @ (before + after) / 2)[lanes]
        moves *= 1 - 1 / (1 + store.odds[store.has_fields])
        cells = [
            f"{text.show(symbols[codes[lanes[place]]])} x{np.exp(moves[place]):.3g}"
            if sign * moves[place] > SLIGHT
            else ""
            for place, sign in ((moves.argmax(), 1), (moves.argmin(), -1))
        ]
        if any(cells):
            rows.append((np.abs(moves).max(), (name, *cells)))
    if not rows:
        return "\nNo field or time moved it."
    best = int(after.argmax())
    moved = f"{text.show(symbols[codes[best]])} from {before[best]:.1%} to {after[best]:.1%}"
    rows.sort(key=lambda row: -row[0])
    table = text.table([("field", "raised", "lowered"), *(cells for _, cells in rows)], "<<<")
    return f"\nFields and times moved {moved}.\n{table}"


def _scores(stage: Stage) -> dict[str, np.ndarray]:
    """What each field, and each use of the time, added to each lane's score."""
    store = stage.store
    names = [text.show(name) + " (given)" * is_given for name, is_given in stage.numbers]
    totals: dict[str, np.ndarray] = {}
    for index, (_, number, row) in enumerate(store.features[: store.n_features].tolist()):
        guests = store.guest_weights[index * PANEL :][:PANEL]
        scores = np.append(store.weights[row : row + PANEL], guests).astype(float)
        scores *= store.strengths[number] / store.unit
        for scout in np.flatnonzero(store.chosen[: layout.SCOUTS] == index):
            scores[PANEL:] += store.raises[scout * PANEL :][:PANEL] * store.scouts["gain"][number]
        field = (number - FIRST_FIELD_INPUT) // FIELD_INPUTS
        if name := names[field] if field >= 0 else _OWN.get(number):
            totals[name] = totals.get(name, 0) + scores
    return totals
