"""The criteria that need only counts. Each gives some rows, and flags those of its tree."""

from __future__ import annotations

import math

import numpy as np

from streamctx.kernels import pruning
from streamctx.trees import survey
from streamctx.trees.champions import Champions, lone_parents
from streamctx.trees.survey import Counts

Choice = tuple[np.ndarray, np.ndarray]

LEAST_ALPHA = 0.25  # below it, champions are mostly noise, and the whole trie must be searched


def loo(counts: Counts, cost: str = "leaves", copies: float = 1.0) -> Choice:
    champions = Champions(counts, cost, LEAST_ALPHA * copies)
    return champions.rows, champions.ranks <= best_held_out(champions, copies)


def best_held_out(champions: Champions, copies: float = 1.0) -> int:
    """The index of the champion that best predicts each observation from all the others.

    The champions were themselves chosen on every observation, which flatters the larger ones. So
    each leaf must also earn a nat, and a tree must beat the root alone by ln n nats.

    Where each event was learned about `copies` times, so many counts are one observation.
    """
    sizes = champions.sizes()
    merits = champions.held_out_gains(copies) - sizes - champions.counts.log_n * (sizes > 1)
    merits = merits[: champions.index_at(LEAST_ALPHA * copies) + 1]
    return int(np.argmax(merits >= merits.max() - 1e-6))  # at a tie, the smaller


def bic_alpha(counts: Counts, cost: str) -> float:
    """Half the parameters in one unit of cost."""
    return 0.5 if cost == "df" else max(counts.n_symbols - 1, 0) / 2


def penalised(counts: Counts, alpha: float, cost: str, shape_bits: float = 0.0) -> Choice:
    """The least log-loss + alpha * cost * ln n, with `shape_bits` for each inner context."""
    penalty = alpha * counts.log_n
    rows = counts.rows(penalty, cost)
    as_leaf = penalty * survey.leaf_costs(rows, cost)
    as_inner = as_leaf * lone_parents(rows)
    if shape_bits:
        as_inner += (rows["depth"] - survey.above(rows)) * (shape_bits * math.log(2))
    inside = np.empty(len(rows), np.bool_)
    pruning.best_tree(rows, as_leaf, as_inner, inside)
    return rows, inside


def bic(counts: Counts, cost: str = "leaves") -> Choice:
    return penalised(counts, bic_alpha(counts, cost), cost)


def aic(counts: Counts, cost: str = "leaves") -> Choice:
    """A nat for each parameter."""
    return penalised(counts, 2 * bic_alpha(counts, cost) / counts.log_n, cost)


def mdl(counts: Counts, cost: str = "leaves") -> Choice:
    """BIC, and each inner context spends a bit on each symbol: is that child split in turn?"""
    return penalised(counts, bic_alpha(counts, cost), cost, counts.n_symbols)


def kt(counts: Counts) -> Choice:
    """Observations that no child holds get a Krichevsky-Trofimov code of their own."""
    rows = counts.rows()
    own, left = counts.kt_terms(rows, counts.n_symbols)
    plain, inside = rows.copy(), np.empty(len(rows), np.bool_)
    plain["gain"] = 0
    plain["optional"] = False  # a stream's opening is a child like any other
    pruning.best_tree(plain, -own, -left, inside)
    return rows, inside & ~(rows["optional"] & (rows["total"] <= 1))  # but one alone is not shown


def context(counts: Counts, cutoff: float | None = None) -> Choice:
    if cutoff is None:
        from scipy.special import chdtri

        cutoff = float(chdtri(max(counts.n_symbols - 1, 1), 0.05)) / 2
    rows = counts.rows(cutoff, None)
    return _with_suffixes(rows, (rows["gain"] > cutoff) & (rows["total"] >= 2))


def psa(counts: Counts, cutoff: float | None = None) -> Choice:
    """By default a context must gain what BIC charges for a leaf."""
    least = bic_alpha(counts, "leaves") * counts.log_n if cutoff is None else cutoff * counts.n
    rows = counts.rows(least, None)
    return _with_suffixes(rows, (rows["gain"] >= least) & (rows["gain"] > 0))


def _with_suffixes(rows: np.ndarray, inside: np.ndarray) -> Choice:
    pruning.add_suffixes(rows, inside)
    return rows, inside
