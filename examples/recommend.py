"""Recommend the next item to shoppers, and measure how often it is the one that they click."""

import random

import streamctx as sc

rng = random.Random(0)
SHELVES = [[f"item-{shelf}-{place}" for place in range(15)] for shelf in range(400)]


def clicks(sessions):
    """A shopper browses one shelf, and often goes back to an item."""
    for session in sessions:
        shelf, seen = rng.choice(SHELVES), []
        for _ in range(rng.randint(2, 9)):
            seen.append(rng.choice(seen if seen and rng.random() < 0.2 else shelf))
            yield seen[-1], session
        yield sc.END, session


past = list(zip(*clicks(range(6000))))
today = list(zip(*clicks(range(6000, 7000))))
model = sc.Predictor()
for name, each in ("Predictor:", model), ("Last item:", sc.MarkovChain(order=1)):
    each.update_many(*past)
    print(name, sc.evaluate(each, *today, learn=False, k=10, exclude=[sc.END]))

viewed = SHELVES[7][:2]
for item in viewed:
    model.update(item, key="visitor")
for item, chance in model.top(3, key="visitor", exclude=[sc.END, *viewed]):
    print(f"After {' and '.join(viewed)}: {item} ({chance:.1%})")
