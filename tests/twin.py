"""`Predictor`'s blend, written slowly and plainly: dicts, one level at a time, in float64."""

import copy
import math
from collections import Counter

import numpy as np

import streamctx as sc
from streamctx.kernels.rules import blend


class Node:
    """What all the contexts share that have occurred at the very same positions."""

    def __init__(self, depth, stamp, gate=0.05):
        self.depth, self.stamp, self.gate = depth, stamp, gate
        self.counts, self.repeats, self.last = Counter(), Counter(), None
        self.streak = self.doubts = 0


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
        self.max_depth, self.n_seen, self.rehearsed_at = max_depth, 0, 0
        self.known, self.streams, self.events = set(), {}, []
        self.nodes = {(): Node(0, 0, gate=0.5)}  # by context
        self.factors = {}
        self.rates = {}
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

    def rows(self, levels, i, is_live):
        node, is_deepest = levels[i], i == len(levels) - 1
        shortest = levels[i - 1].depth + 1 if i else 0
        length = clipped(min(shortest, 8) + max(log2(shortest, 2) - 5, 0), 15)
        distinct = len(node.counts)
        many = min(min(distinct, 4) + max(log2(distinct - 1) - 1, 0), 8)
        agrees = i > 0 and levels[i - 1].last == node.last
        age = clipped(log2(2 * (self.n_seen - node.stamp)) * 3 // 4, 15) if is_live else 0
        return [
            (is_live, "length", length, min(distinct, 4), is_deepest),
            (is_live, "count", clipped(log2(node.counts.total() * 2.83), 15), many, is_deepest),
            (is_live, "recent", age, node.streak, agrees),
        ][: 2 + is_live]

    def factor(self, row):
        return self.factors.get(row, np.array(blend.START_FACTORS if "length" in row else [1] * 4))

    def blend(self, path, symbol, is_live, is_short=False, is_new=False):
        """For each level, what training needs; and the blended probability."""
        levels, stages = [node for node in path if node.counts], []
        p = float(is_new or symbol not in self.known)
        for i, node in enumerate(levels):
            rows, total = self.rows(levels, i, is_live), node.counts.total()
            repeats, own, distinct = node.repeats.total(), node.repeats[symbol], len(node.counts)
            if is_short and node is path[-1] and total - distinct > repeats:
                repeats, own = total - distinct, node.counts[symbol] * (1 - distinct / total)
            evidence = np.array([repeats, distinct, 1, 1])
            guesses = np.array([own, symbol in node.counts, symbol == node.last, p])
            last = is_live * (1 + blend.LAST_SLOPE * (repeats + distinct))
            shares = np.prod([self.factor(row) for row in rows], axis=0) * [
                1,
                1,
                last,
                1 + distinct,
            ]
            shares /= shares @ evidence
            stages.append((node, rows, shares, guesses, evidence))
            p = shares @ guesses
        return stages, p

    def blend_after(self, past, match, symbol, is_live):
        is_short = len(past) < self.max_depth and sc.START not in past and match == past
        return self.blend(self.path(match), symbol, is_live, is_short)

    def rehearse(self):
        for turn in range(self.n_seen, self.n_seen + (self.n_seen - self.rehearsed_at) // 4):
            past, symbol = self.events[int(turn * 0x9E3779B1 % 2**32 / 2**32 * len(self.events))]
            path = copy.deepcopy(self.path(past))
            for node in [node for node in path if node.counts[symbol] > 1][-1:]:
                node.repeats -= Counter([symbol])
            for node in path:
                node.counts -= Counter([symbol])
            self.train(*self.blend(path, symbol, False, is_new=symbol not in path[0].counts))
        self.rehearsed_at = self.n_seen

    def train(self, stages, blended):
        influence = 1 / blended
        for _, rows, shares, guesses, evidence in reversed(stages):
            whole = shares @ guesses
            if influence * whole < blend.NEGLIGIBLE:
                break
            for row in rows:
                rate = self.rates.get(row, blend.START_RATE if row[0] else blend.SETTLED_START_RATE)
                step = shares * (guesses - evidence * whole) * influence * rate
                self.factors[row] = np.clip(self.factor(row) * (1 + step + step**2 / 2), 1e-4, 1e4)
                slower = rate * (1 - blend.RATE_DECAY * step**2)
                self.rates[row] = np.maximum(slower, blend.SLOWEST_RATE)
            influence *= shares[3]

    def update(self, symbol, key=None, learn=True):
        """A stream's match is the longest suffix of its past that the trie had when it moved."""
        past, match, is_live = self.streams.pop(key, ((sc.START,), (sc.START,), False))
        if symbol is None:
            self.streams[key] = (), (), False
            return math.nan
        stages, blended = self.blend_after(past, match, symbol, is_live)
        bits = -math.log2(self.gated(stages, blended, symbol, is_live)[0])
        if learn:
            self.learn(past, symbol)
        if symbol is not sc.END:
            past = (*past, symbol) if symbol in self.known else ()
            longest = self.suffixes(past if learn else (*match, symbol))
            self.streams[key] = past, [each for each in longest if each in self.nodes][-1], learn
        return bits

    def gated(self, stages, p, symbol, is_live):
        """The probability through the gates, and each gate's posterior."""
        posteriors = []
        for node, _, _, guesses, _ in reversed(stages):
            gate = (
                node.gate
                if is_live or not node.doubts
                else min(node.gate, 0.05 * blend.STOP_RETURN)
            )
            stopped = gate * (node.counts[symbol] + 2 * guesses[3]) / (node.counts.total() + 2)
            p = stopped + (1 - gate) * p
            posteriors.append((node, stopped / p if p else 0))
        return p, posteriors

    def learn(self, past, symbol):
        window = self.suffixes(past)[-1]
        if window not in self.nodes or self.nodes[window].depth > len(window):
            for stop in range(len(window)):  # it moved without learning
                self.insert(window[: stop + 1])
        stages, blended = self.blend_after(past, past, symbol, True)
        forgiven = self.n_seen * 0x9E3779B1 % 2**32 < 2**32 / blend.FORGIVING
        for node, posterior in self.gated(stages, blended, symbol, True)[1]:
            node.gate = 0.05 + (posterior - 0.05) * (1 - blend.STOP_RETURN)
            node.doubts = 3 if posterior < blend.DISPROVED else max(node.doubts - forgiven, 0)
            node.streak = (2 * node.streak + (node.last == symbol)) & 7
        self.train(stages, blended)
        self.events.append((past, symbol))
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
        if self.n_seen == self.rehearsed_at + 64:  # true of the first 512 symbols
            self.rehearse()
