"""From daily prices to a forecast of whether tomorrow's move will be larger than today's."""

import numpy as np

import streamctx as sc

NAMES = ["far down", "down", "up", "far up"]
rng = np.random.default_rng(0)


def generate_prices(n):
    """A GARCH(1, 1) market, in which large moves come in clusters."""
    variance, returns = 1e-4, []
    for shock in rng.standard_normal(n):
        returns.append(shock * variance**0.5)
        variance = 2e-6 + 0.1 * returns[-1] ** 2 + 0.88 * variance
    return 100 * np.exp(np.cumsum(returns))


def follow(returns):
    """Guess each day's direction, then learn it. Returns the model and its share of hits."""
    quantizer = sc.Quantizer(cuts=["25%", 0, "75%"])
    model, hits = sc.FractalMachine(n_contexts=32, max_depth=10, alphabet=NAMES), []
    for change in np.diff(returns**2):
        chances = model.predict_proba_one({})
        hits.append((chances["up"] + chances["far up"] > 0.5) == (change >= 0))
        model.update(NAMES[quantizer.update(change)])
    return model, np.mean(hits)


returns = np.diff(np.log(generate_prices(10_000)))
model, accuracy = follow(returns)
print(f"Direction of volatility guessed right: {accuracy:.1%}")
# A large move is mostly followed by a smaller one even in pure noise, so this is the baseline.
print(f"The same on shuffled returns:          {follow(rng.permutation(returns))[1]:.1%}")
for day, chances in enumerate(model.forecast(3), 1):
    print(f"Day +{day}:", ", ".join(f"{name} {chance:.0%}" for name, chance in chances.items()))
