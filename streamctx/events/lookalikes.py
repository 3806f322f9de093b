"""A warning about cells that were probably meant to be the same."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable, Iterator

from streamctx.coded import occurring
from streamctx.events.batch import Batch
from streamctx.events.formats.values import quoted
from streamctx.events.notes import Notes
from streamctx.events.recipe import folded

CHECKED = 5000  # distinct symbols, and as many keys
MAX_EVENTS = 200_000


def noting_lookalikes(batches: Iterable[Batch], notes: Notes) -> Iterator[Batch]:
    """Symbols and keys are what they say, but "Open" beside "open." is worth one warning."""
    spellings: dict[str, dict[str, str]] = {"symbols": {}, "keys": {}}
    n_events = 0
    for batch in batches:
        if n_events > MAX_EVENTS:
            spellings.clear()
        n_events += len(batch)
        for role, seen in list(spellings.items()):
            for text in dict.fromkeys(occurring(getattr(batch, role) or ())):
                if type(text) is not str:
                    continue
                plain = folded(unicodedata.normalize("NFKC", text)).removesuffix(".") or text
                if (twin := seen.setdefault(plain, text)) != text:
                    notes.doubt(
                        f"{batch.source} has both {quoted(twin)} and {quoted(text)}, which are "
                        f"read as different {role}. If they are one, spell them alike."
                    )
                if twin != text or len(seen) > CHECKED:
                    del spellings[role]
                    break
        yield batch
