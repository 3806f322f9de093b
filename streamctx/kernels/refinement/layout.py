"""The refinement's part of the store."""

from __future__ import annotations

from streamctx.kernels.jit import Layout
from streamctx.kernels.jit.lanes import WIDTH
from streamctx.kernels.refinement.classes import HALF_BITS
from streamctx.kernels.rules import blend

N_CONTEXTS = WIDTH  # one in each lane
N_INPUTS = 3 * WIDTH
BUCKET = 1 << HALF_BITS  # a tag, and a context's counters for the 15 forks of one half

REFINED = Layout(
    "Refined",
    blend.BLEND,
    counters="u2",
    mixer="f4",  # rows of N_INPUTS weights
    set_size=int,  # rows in each of the sets that a fork or a code chooses from
    votes="f4",  # at LONGEST_PERIOD - lag: how often that lag foretold a surprising symbol
    period=int,
    gain=float,  # bits lately saved on the blend. The refinement is used unless it is negative.
    refine_address=int,
    weigh_unrefined=int,  # the address of the blend's
    # The step in progress
    is_live=int,  # as its stream is
    unrefined=float,  # the probability of the code in hand
    refined=float,
    masses="f4",  # by node: the blend's probability of the classes under it
    divided="u1",  # by fork, in a question: 1 once its children's masses have been refined
    located=int,  # the node whose buckets the lower half has; 0 until a question has its masses
    hashes="i8",  # by context
    buckets="i4",  # by half and context: where it starts in `counters`,
    tags="i4",  # what it must be tagged with,
    found="i4",  # and all ones if it is, or else 0
    hints="i4",  # leaves that the levels saw last
    deepest_hint=int,
    length_row=int,  # the rows of the mixer that the past chooses
    last_row=int,
    earlier_row=int,
    errors="f4",  # by depth, on the way to the code in hand: 0 for a fork that was not mixed,
    readings="i4",  # or else its counters
    inputs="f4",  # and its inputs
)
