"""Predict the next step of support tickets, many of which are open at once."""

import random

import streamctx as sc

rng = random.Random(0)


def ticket():
    """A ticket that was escalated is reviewed before it is closed, however long ago that was."""
    escalated = rng.random() < 0.3
    steps = ["Open", "Assign", *["Escalate"] * escalated, "Work"]
    while rng.random() < 0.3:
        steps += ["Wait", "Work"]
    return [*steps, "Resolve", *["Review"] * escalated, "Close", sc.END]


def events(n, n_open=50):
    tickets = {case: ticket() for case in range(n_open)}
    for number in range(n):
        case = rng.choice(list(tickets))
        yield case, tickets[case].pop(0)
        if not tickets[case]:
            del tickets[case]
            tickets[n_open + number] = ticket()


cases, activities = zip(*events(20_000))
model = sc.Predictor()
print("Predictor:    ", sc.evaluate(model, activities, cases))
print("Last activity:", sc.evaluate(sc.MarkovChain(order=1), activities, cases))

for activity in "Open", "Assign", "Escalate", "Work", "Wait", "Work", "Resolve":
    model.update(activity, key="new ticket")
    guesses = ", ".join(f"{step} {chance:.0%}" for step, chance in model.top(2, key="new ticket"))
    print(f"After {activity}: {guesses}")
print("The likely rest:", model.complete(key="new ticket"))
