"""From daily prices to a forecast of whether tomorrow's move will be larger than today's.

python examples/volatility.py                   a generated market
python examples/volatility.py prices.csv close  your own file and column, oldest row first
"""

import sys
import warnings

import numpy as np

import streamctx as sc
from streamctx.readers import read

NAMES = ["far down", "down", "up", "far up"]
WINDOW = 60  # days
rng = np.random.default_rng(0)


def generate_prices(n):
    """A GARCH(1, 1) market, in which large moves come in clusters."""
    variance, returns = 1e-4, []
    for shock in rng.standard_normal(n):
        returns.append(shock * variance**0.5)
        variance = 2e-6 + 0.1 * returns[-1] ** 2 + 0.88 * variance
    return 100 * np.exp(np.cumsum(returns))


def read_prices(path, column="close"):
    """Days without a price are left out."""
    warnings.filterwarnings("ignore", "Nearly every symbol is new")  # only the field is used
    batches = read(path, symbol=column, fields=f"{column}:number")
    return np.array([price for batch in batches for price in batch.fields[column] if price])


def follow(returns):
    """Guess each day's direction, then learn it. Returns the model and its share of hits."""
    quantizer = sc.Quantizer(cuts=["25%", 0, "75%"])
    model, hits = sc.FractalMachine(n_contexts=32, max_depth=10, alphabet=NAMES), []
    for change in np.diff(returns**2):
        chances = model.predict_proba_one({})
        hits.append((chances["up"] + chances["far up"] > 0.5) == (change >= 0))
        model.update(NAMES[quantizer.update(change)])
    return model, np.mean(hits)


def median_rule(returns):
    """The share of hits of a plain rule: a move that is small for its season will be outdone."""
    squares = returns**2
    windows = np.lib.stride_tricks.sliding_window_view(squares[:-1], WINDOW)
    guesses = windows[:, -1] < np.median(windows, axis=1)
    return np.mean(guesses == (squares[WINDOW:] >= windows[:, -1]))


try:
    prices = read_prices(*sys.argv[1:3]) if sys.argv[1:] else generate_prices(10_000)
except (OSError, ValueError) as error:
    sys.exit(str(error))
if len(prices) < 2 * WINDOW or prices.min() < 0:
    sys.exit(f"This needs at least {2 * WINDOW} prices, all above zero.")
returns = np.diff(np.log(prices))
model, accuracy = follow(returns)
print(f"Direction of volatility guessed right: {accuracy:.1%}")
# A large move is mostly followed by a smaller one even in pure noise, so these are the baselines.
print(f"The same on shuffled returns:          {follow(rng.permutation(returns))[1]:.1%}")
print(f"By the {WINDOW}-day median alone:            {median_rule(returns):.1%}")
for day, chances in enumerate(model.forecast(3), 1):
    print(f"Day +{day}:", ", ".join(f"{name} {chance:.0%}" for name, chance in chances.items()))
