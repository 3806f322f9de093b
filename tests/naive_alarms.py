"""Slow, obvious twins of the detector's kernels."""

import math


def counts_surprise(streams, stream):
    """The least likely count of a symbol, alone or given the count of any other."""

    def level(each, symbol):
        return min(each.count(symbol), 6) + (each.count(symbol) > 13)

    symbols, least = {symbol for each in (*streams, stream) for symbol in each}, 1
    for symbol in symbols:
        present = [level(each, symbol) for each in streams if symbol in each]
        variety = 1 - max(map(present.count, set(present))) / len(present) if present else 0
        for given in symbols:
            alike = [
                s for s in streams if given == symbol or level(s, given) == level(stream, given)
            ]
            n_same = sum(level(each, symbol) == level(stream, symbol) for each in alike)
            borrowed = sum(symbol in each for each in alike) * variety / 8 * (symbol in stream)
            least = min(least, (n_same + borrowed + 0.25) / (len(alike) + 1))
    return -math.log2(least)


def timeouts(events, idle_time):
    """(index, key) for events (key, time, is_end) whose times never go back."""
    found, last_seen = [], {}
    for index, (key, time, is_end) in enumerate(events):
        for other, seen in list(last_seen.items()):
            if time > seen + idle_time:
                found.append((index, other))
                del last_seen[other]
        last_seen.pop(key, None)
        if not is_end:
            last_seen[key] = time
    return found
