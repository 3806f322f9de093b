"""Learn an order log with attributes, and ask about an order that is still open."""

import datetime
import random

import streamctx as sc

rng = random.Random(0)


def order(start):
    """Large orders are checked. One carrier is slow, and a slow parcel is often refunded."""
    amount = rng.lognormvariate(4, 1)
    carrier = rng.choice(["post", "van", "barge"])
    days = rng.uniform(6, 12) if carrier == "barge" else rng.uniform(1, 3)
    steps = [("Order", 0, {"amount": amount})]
    if amount > 100:
        steps.append(("Check", 0.1, {}))
    steps += [("Ship", 0.5, {"carrier": carrier}), ("Deliver", 0.5 + days, {})]
    steps.append(("Refund" if rng.random() < days / 14 else "Pay", 2 + days, {}))
    steps.append((sc.END, 2 + days, {}))
    return [(start + datetime.timedelta(day), activity, fields) for activity, day, fields in steps]


opening = datetime.datetime(2025, 1, 1)
events = [
    (*event, case)
    for case in range(3000)
    for event in order(opening + datetime.timedelta(hours=case))
]
events.sort(key=lambda event: event[0])

model, plain = sc.Predictor(), sc.Predictor()
bits = plain_bits = 0.0
for when, activity, fields, case in events:
    bits += model.update(activity, case, fields=fields, time=when)
    plain_bits += plain.update(activity, case)
print(f"Bits an event: {bits / len(events):.2f}; without fields: {plain_bits / len(events):.2f}")

now = events[-1][0]
for carrier, amount in ("van", 20.0), ("barge", 400.0):
    model.update("Order", carrier, learn=False, fields={"amount": amount}, time=now)
    [(step, chance)] = model.top(1, carrier)
    print(f"\nAn order of {amount:.0f} goes on to {step} ({chance:.0%}).")
    if step == "Check":
        model.update("Check", carrier, learn=False, time=now + datetime.timedelta(0.1))
    shipped = now + datetime.timedelta(0.5)
    model.update("Ship", carrier, learn=False, fields={"carrier": carrier}, time=shipped)
    rest = model.remaining(carrier)
    print(f"By {carrier}, it has {rest.seconds / 86_400:.1f} days to go,", end=" ")
    print(f"and a {model.chance('Refund', carrier):.0%} chance of a refund.")
