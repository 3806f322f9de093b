"""`Predictor`'s blend, written slowly and plainly: dicts, one level at a time, in float64."""

import copy
import math
from collections import Counter, defaultdict

import numpy as np

import streamctx as sc
from streamctx.kernels.rules import blend


class Node:
    """What all the contexts share that have occurred at the very same positions."""

    def __init__(self, depth, stamp, gate=0.05):
        self.depth, self.stamp, self.gate = depth, stamp, gate
        self.counts, self.repeats, self.last, self.streak = Counter(), Counter(), None, 0


def log2(value, steps=1):
    """The binary logarithm in so many steps a doubling, drawn straight between powers of two."""
    if not value:
        return -math.inf
    fraction, exponent = math.frexp(value)
    return math.floor(steps * (exponent - 2 + 2 * fraction))


def clipped(value, most):
    return min(max(value, 0), most)


class Twin:
    def __init__(self, max_depth=32):
        self.max_depth, self.n_seen, self.known, self.pasts = max_depth, 0, set(), {}
        self.nodes = {(): Node(0, 0, gate=0.5)}  # by context
        self.factors = {}
        self.rates = defaultdict(lambda: np.full(4, blend.START_RATE))
        self.insert((sc.START,))

    def suffixes(self, past):
        return [past[len(past) - n :] for n in range(min(len(past), self.max_depth) + 1)]

    def insert(self, past):
        """Give every suffix of a past a node, whose longest context is one of them."""
        old = [suffix for suffix in self.suffixes(past) if suffix in self.nodes]
        lower = self.nodes[old[-1]]
        if lower.depth > len(old[-1]):
            upper = copy.deepcopy(lower)
            upper.depth, upper.gate, upper.repeats = len(old[-1]), 0.05, Counter()
            self.nodes.update({suffix: upper for suffix in old if self.nodes[suffix] is lower})
        leaf = Node(len(self.suffixes(past)[-1]), self.n_seen)
        self.nodes.update(dict.fromkeys(self.suffixes(past)[len(old) :], leaf))

    def path(self, past):
        found = (self.nodes[suffix] for suffix in self.suffixes(past) if suffix in self.nodes)
        return list(dict.fromkeys(found))

    def rows(self, levels, i, age):
        node, is_deepest = levels[i], i == len(levels) - 1
        shortest = levels[i - 1].depth + 1 if i else 0
        length = clipped(min(shortest, 8) + max(log2(shortest, 2) - 5, 0), 15)
        distinct = len(node.counts)
        many = min(min(distinct, 4) + max(log2(distinct - 1) - 1, 0), 8)
        agrees = i > 0 and levels[i - 1].last == node.last
        return [
            ("length", length, min(distinct, 4), is_deepest),
            ("count", clipped(log2(node.counts.total() * 2.83), 15), many, is_deepest),
            ("recent", clipped(log2(2 * age) * 3 // 4, 15), node.streak, agrees),
        ]

    def factor(self, row):
        return self.factors.get(row, np.array(blend.START_FACTORS if "length" in row else [1] * 4))

    def blend(self, past, symbol):
        """For each level, what training needs; and the blended probability."""
        levels, stages = [node for node in self.path(past) if node.counts], []
        is_stale = self.suffixes(past)[-1] not in self.nodes
        p = float(symbol not in self.known)
        for i, node in enumerate(levels):
            rows = self.rows(levels, i, self.n_seen - node.stamp + blend.STALE * is_stale)
            repeats, distinct = node.repeats.total(), len(node.counts)
            evidence = np.array([repeats, distinct, 1, 1])
            guesses = np.array([node.repeats[symbol], symbol in node.counts, symbol == node.last, p])
            shares = np.prod([self.factor(row) for row in rows], axis=0)
            shares = shares * [1, 1, 1 + blend.LAST_SLOPE * (repeats + distinct), 1 + distinct]
            shares /= shares @ evidence
            stages.append((node, rows, shares, guesses, evidence))
            p = shares @ guesses
        return stages, p

    def train(self, stages, blended):
        influence = 1 / blended
        for _, rows, shares, guesses, evidence in reversed(stages):
            whole = shares @ guesses
            if influence * whole < blend.NEGLIGIBLE:
                break
            for row in rows:
                step = shares * (guesses - evidence * whole) * influence * self.rates[row]
                self.factors[row] = np.clip(self.factor(row) * (1 + step + step**2 / 2), 1e-4, 1e4)
                slower = self.rates[row] * (1 - blend.RATE_DECAY * step**2)
                self.rates[row] = np.maximum(slower, blend.SLOWEST_RATE)
            influence *= shares[3]

    def update(self, symbol, key=None, learn=True):
        past = self.pasts.pop(key, (sc.START,))
        if symbol is None:
            self.pasts[key] = ()
            return math.nan
        bits = self.surprise(past, symbol)
        if learn:
            self.learn(past, symbol)
        if symbol is not sc.END:
            self.pasts[key] = (*past, symbol) if symbol in self.known else ()
        return bits

    def gated(self, stages, p, symbol):
        """The probability through the gates, and each gate's posterior."""
        posteriors = []
        for node, _, _, guesses, _ in reversed(stages):
            stopped = node.gate * (node.counts[symbol] + 2 * guesses[3]) / (node.counts.total() + 2)
            p = stopped + (1 - node.gate) * p
            posteriors.append((node, stopped / p if p else 0))
        return p, posteriors

    def surprise(self, past, symbol):
        return -math.log2(self.gated(*self.blend(past, symbol), symbol)[0])

    def learn(self, past, symbol):
        window = self.suffixes(past)[-1]
        if window not in self.nodes or self.nodes[window].depth > len(window):
            for stop in range(len(window)):  # it moved without learning
                self.insert(window[: stop + 1])
        stages, blended = self.blend(past, symbol)
        for node, posterior in self.gated(stages, blended, symbol)[1]:
            node.gate = 0.05 + (posterior - 0.05) * (1 - blend.STOP_RETURN)
            node.streak = (2 * node.streak + (node.last == symbol)) & 7
        self.train(stages, blended)
        path = self.path(past)
        for node in [node for node in path if symbol in node.counts][-1:]:
            node.repeats[symbol] += 1
        for node in path:
            node.counts[symbol] += 1
            node.last, node.stamp = symbol, self.n_seen
        self.known.add(symbol)
        if symbol is not sc.END:
            self.insert((*past, symbol))
        self.n_seen += 1
