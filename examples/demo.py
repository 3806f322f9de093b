"""Learn Genesis letter by letter, ask what comes next, save and reload; then watch a log.

genesis.txt is from the King James Bible (public domain), in lower case without punctuation.
"""

import datetime
import random
import tempfile
import time
from pathlib import Path

import streamctx as sc
from streamctx.cli import main as streamctx

text = Path(__file__).with_name("genesis.txt").read_text()
print("Loading the kernels. The first run compiles them, which takes some seconds.")
sc.Predictor().update_many(text[:1000])

model = sc.Predictor()
began = time.perf_counter()
surprises = model.update_many(text)
seconds = time.perf_counter() - began
print(f"\nLearned {len(text):,} letters in {seconds:.2f} s: {surprises.mean():.3f} bits a symbol.")
for stop in 1000, 10_000, 100_000, len(text):
    print(f"  up to letter {stop:>7,}: {surprises[stop // 2 : stop].mean():.2f} bits")

print("\nWhat comes next?")
for context in "and god sa", "the land of ", "abra":
    guesses = ", ".join(f"{letter!r} {p:.0%}" for letter, p in model.top(3, context=context))
    print(f"  {context!r:>15} -> {guesses}")

opening = "and joseph said "
print(f"\nA sample: {opening}{''.join(model.sample(70, seed=1, context=opening))}")

with tempfile.TemporaryDirectory() as folder:
    path = Path(folder, "genesis.sctx")
    model.save(path)
    reloaded = sc.load(path)
    same = (reloaded.update_many("amen") == model.update_many("amen")).all()
    print(f"\nSaved {path.stat().st_size / 2**20:.0f} MiB and reloaded. Same predictions: {same}.")


def log_lines(n_requests, outage):
    """A shop's log. In the outage, payments fail."""
    rng = random.Random(0)
    for number in range(n_requests):
        payment = "ERROR payment gateway refused" if number in outage else "INFO payment taken"
        steps = ["INFO order received", f"INFO reserved {rng.randint(1, 9)} items", payment]
        moment = datetime.datetime(2030, 1, 1, 9) + datetime.timedelta(seconds=number)
        for step in [*steps, f"INFO replied in {rng.randint(20, 90)} ms"]:
            yield f"{moment} {step} order={number}\n"


print("\nA log of 5,000 orders, of which 300 fail:")
print("$ streamctx watch shop.log --by-pattern 'order=(\\d+)' --once", flush=True)
with tempfile.TemporaryDirectory() as folder:
    log = Path(folder, "shop.log")
    log.write_text("".join(log_lines(5000, range(4000, 4300))))
    streamctx(["watch", str(log), "--by-pattern", r"order=(\d+)", "--once"])
