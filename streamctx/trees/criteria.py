"""The criteria that need only counts. Each gives some rows, and flags those of its tree."""

from __future__ import annotations

import math

import numpy as np

from streamctx.kernels import pruning
from streamctx.trees import survey
from streamctx.trees.survey import Counts

Choice = tuple[np.ndarray, np.ndarray]


def bic_alpha(counts: Counts, cost: str) -> float:
    """Half the parameters in one unit of cost."""
    return 0.5 if cost == "df" else max(counts.n_symbols - 1, 0) / 2


def penalised(counts: Counts, alpha: float, cost: str, shape_bits: float = 0.0) -> Choice:
    """The least log-loss + alpha * cost * ln n, with `shape_bits` for each inner context."""
    penalty = alpha * counts.log_n
    rows = counts.rows(penalty, cost)
    as_inner = (rows["depth"] - survey.above(rows)) * (shape_bits * math.log(2))
    inside = np.empty(len(rows), np.bool_)
    pruning.best_tree(rows, penalty * survey.leaf_costs(rows, cost), as_inner, inside)
    return rows, inside


def bic(counts: Counts, cost: str = "leaves") -> Choice:
    return penalised(counts, bic_alpha(counts, cost), cost)


def mdl(counts: Counts, cost: str = "leaves") -> Choice:
    """BIC, and each inner context spends a bit on each symbol: is that child split in turn?"""
    return penalised(counts, bic_alpha(counts, cost), cost, counts.n_symbols)


def kt(counts: Counts) -> Choice:
    """Observations that no child holds get a Krichevsky-Trofimov code of their own."""
    rows = counts.rows()
    own, left = counts.kt_terms(rows, counts.n_symbols)
    return rows, most_probable(rows, own, left)[0]


def most_probable(
    rows: np.ndarray, as_leaf: np.ndarray, as_inner: np.ndarray
) -> tuple[np.ndarray, float]:
    """The tree with the largest sum of these log probabilities, and that sum."""
    plain, inside = rows.copy(), np.empty(len(rows), np.bool_)
    plain["gain"], plain["optional"] = 0, False  # a stream's opening is a child like any other
    best = pruning.best_tree(plain, -as_leaf, -as_inner, inside)
    return inside & ~(rows["optional"] & (rows["total"] <= 1)), best  # but one alone is not shown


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
