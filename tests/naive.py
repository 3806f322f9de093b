"""Slow, obvious references, and the random inputs that they are compared on."""

import math
import random
from collections import Counter, defaultdict

import streamctx as sc
from streamctx.models.trie_model import counts_of
from streamctx.trees import survey


def events(seed, n=150, size=4, n_keys=3, gaps=0.03, ends=0.05):
    """Symbols and keys: noisy repeats of a short word, so that deep contexts recur."""
    rng = random.Random(seed)
    letters = "abcdefghijklmnopqrstuvwxyz"[: rng.randint(1, size)]
    word, noise = rng.choices(letters, k=rng.randint(1, 7)), rng.choice([0.05, 0.3, 1])
    symbols, keys, places = [], [], Counter()
    for _ in range(rng.randint(1, n)):
        key, luck = rng.randrange(n_keys), rng.random()
        places[key] += 1
        symbol = rng.choice(letters) if rng.random() < noise else word[places[key] % len(word)]
        symbols.append(None if luck < gaps else sc.END if luck < gaps + ends else symbol)
        keys.append(key)
    return symbols, keys


class Counts:
    """Every context up to a depth, in a dict."""

    def __init__(self, depth):
        self.depth, self.table, self.pasts = depth, defaultdict(Counter), {}

    def count(self, past, symbol):
        for length in range(min(len(past), self.depth) + 1):
            self.table[tuple(past[len(past) - length :])][symbol] += 1

    def update(self, symbol, key=None, learn=True):
        past = self.pasts.pop(key, (sc.START,))
        if learn and symbol is not None:
            self.count(past, symbol)
        if symbol is not sc.END:
            self.pasts[key] = () if symbol is None else (*past, symbol)

    def update_many(self, symbols, keys=None):
        for symbol, key in zip(symbols, keys or [None] * len(symbols)):
            self.update(symbol, key)
        return self


def trie_counts(model):
    """What a model's trie says of each context that it has counts for."""
    counts = counts_of(model._engine)
    rows, names, table = counts.rows(survey.EVERYTHING), counts.vocabulary.symbols, {}
    cells = defaultdict(dict)
    for key, count in zip(*counts.table(rows)):
        cells[key // counts.n_codes][names[key % counts.n_codes]] = count
    letters = iter(counts.spell(rows, 0 * rows["depth"], rows["depth"]))
    for index, (depth, above) in enumerate(zip(rows["depth"], survey.above(rows))):
        label = tuple(names[next(letters)] for _ in range(depth))[::-1]
        assert None not in label, "no edge leads to a node"
        for length in range(above + 1, depth + 1) if cells[index] else ():
            context = label[depth - length :]
            assert context not in table, "two nodes stand for one context"
            table[context] = cells[index]
    return table


def markov_source(seed, n, size=6, order=2, concentration=0.3):
    """A sample of a random Markov chain with Dirichlet rows, as a list of ints."""
    rng = random.Random(seed)
    rows = [[rng.gammavariate(concentration, 1) for _ in range(size)] for _ in range(size**order)]
    symbols, state = [], 0
    for _ in range(n):
        symbols += rng.choices(range(size), rows[state])
        state = (state * size + symbols[-1]) % size**order
    return symbols


def log_loss(counts):
    """In nats, under the counts' own frequencies."""
    total = sum(counts.values())
    return -sum(count * math.log(count / total) for count in counts.values())


def log_kt(counts, size):
    """The logarithm of the Krichevsky-Trofimov probability, over `size` symbols."""
    top = sum(math.lgamma(count + 0.5) - math.lgamma(0.5) for count in counts.values())
    return top + math.lgamma(size / 2) - math.lgamma(sum(counts.values()) + size / 2)
