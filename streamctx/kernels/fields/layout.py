"""The records of the fields stage.

A *mark* is a 31-bit hash of a value, the same in every process. The stage knows symbols and
categories by their marks, so that models which numbered them differently can still be merged.
"""

from __future__ import annotations

import numpy as np

from streamctx.kernels.codes import END_CODE
from streamctx.kernels.jit import Layout, inline

MAX_FIELDS = 64
MARK_MASK = (1 << 31) - 1
MISSING, QUANTITY = 0, 1  # in place of a category's mark; see `fields.mark_of_value`

# A token is what a stream remembers of a field, or 0 for nothing. From the top, it has 22 bits
# that identify the value, 6 for a quantity's rank, 1 that is set for a quantity, and 2 of news:
# whether the latest event lacked the field, changed it or repeated it.
IDENTITY_SHIFT, RANK_SHIFT, IS_QUANTITY, NEWS = 9, 3, 4, 3
STALE, CHANGED, REPEATED = 1, 2, 3
RANKS = 64

FIELD = np.dtype(
    [
        ("mark", "i4"),  # of its name
        ("is_given", "i4"),
        ("n_quantities", "i8"),  # learned so far
        ("n_changes", "i8"),  # of a value that a stream already had
    ]
)

# What a stream remembers besides its tokens. All zeros for a new one.
TRACE = np.dtype(
    [
        ("first", "f8"),  # times, in seconds
        ("latest", "f8"),
        ("seen", "i8"),  # one bit for each symbol so far, chosen by its mark
        ("first_case", "i8"),  # the numbers of its first and latest events in the casebook;
        ("case", "i8"),  # 0 before those, and -1 if the casebook does not follow it
        ("last", "i4"),  # marks of its latest two symbols
        ("previous", "i4"),
        ("length", "i4"),
        ("gap", "i1"),  # the octave of the time between its latest two events
        ("is_imagined", "i1"),  # 1 if its latest symbols were generated
        ("n_times", "i1"),  # up to 2
        ("is_informed", "i1"),  # 1 once it has had a field or a time
    ]
)

# An event in the casebook. Distances are in events of the casebook.
CASE = np.dtype(
    [
        ("seen", "i8"),
        ("time", "f8"),  # NaN if there was none
        ("seconds", "f8"),  # left of its stream
        ("steps", "i4"),
        ("previous", "i4"),
        ("to_end", "i4"),  # to its stream's last event; -1 until the stream ends
        ("back", "i4"),  # to its stream's event before; 0 for the first
        ("since_start", "i4"),
        ("length", "i1"),  # in half octaves
        ("age", "i1"),  # in octaves
        ("gap", "i1"),
        ("watch", "i1"),  # which three hours of the week
    ]
)

# Each input has a number, which never changes and finds its gains. A field has four.
TRUST, BIAS, LAST, SEEN, AGE, AGE_AND_LAST, HOUR, WEEKDAY, GAP, GAP_AND_PAIR = range(10)
FIRST_FIELD_INPUT, FIELD_INPUTS = 12, 4

FEATURE = np.dtype([("hash", "i4"), ("input", "i4"), ("row", "i4")])

# The candidates stand in two panels of PANEL lanes. The lowest codes have *seats* in the first.
# The second is for *guests*: other codes that are likely at this step.
PANEL = 16
SEATS, GUESTS = 0, PANEL
FIRST_UNSEATED = END_CODE + PANEL
ROW = 2 * PANEL  # numbers that are learned, and then the evidence behind each
GAIN_SETS = 32  # chosen by the last symbol. Set 0 comes before them, and is added to each.
GAIN_BLOCK = (1 + GAIN_SETS) * ROW  # for PANEL inputs

# Half of the guests are the likeliest codes so far. The others are nominated by two scouts: the
# features whose nominees have lately done best.
FAVOURITES, SCOUTS, NOMINEES = 8, 2, 4
SCOUT = np.dtype([("merit", "f4"), ("gain", "f4"), ("evidence", "f4")])

FIELDS = Layout(
    "Fields",
    # Addresses of `step.prepare`, and of the kernels that this stage wraps
    prepare=int,
    plain_step=int,
    plain_weigh=int,
    plain_chance_of=int,
    plain_distribution=int,
    plain_top=int,
    # What is learned
    code_marks="i4",
    fields=FIELD,
    samples="f8",  # RANKS places for each field: a sample of its quantities
    weights="f4",  # a ROW for each hashed feature, with a lane for each seat
    cells="f4",  # a weight and its evidence for each hashed pair of a feature and a guest
    nominees="i4",  # for each hashed feature, the codes without seats that lately followed it
    scouts=SCOUT,  # for each input
    gains="f4",
    odds="f8",  # that the corrected prediction is the better: with times alone, and with fields
    unit=float,  # `weights` and `cells` are stored times this. It grows, so that they fade.
    growth=float,
    fading=float,  # of the evidence behind the gains, at each step
    # The casebook. Its last place is for the stream that is being asked about.
    cases=CASE,
    case_marks="i4",
    briefs="u1",  # MAX_FIELDS for each case
    n_cases=int,
    n_events_offered=int,  # to the casebook, and likewise:
    n_streams_offered=int,
    # Streams
    traces=TRACE,
    tokens="i4",
    width=int,  # tokens for each stream
    # What comes with the events of this call, column after column
    column_fields="i4",
    n_columns=int,
    n_events=int,
    marks="i4",
    quantities="f8",
    times="f8",
    has_times=int,
    event=int,
    # The step in progress
    is_corrected=int,
    novelty=float,
    features=FEATURE,
    n_features=int,
    has_fields=int,
    gain_set=int,
    strengths="f4",  # each input's gain
    slopes="f4",  # of the log-probability, by each gain
    guests="i4",
    guest_marks="i4",
    n_guests=int,
    guest_weights="f4",  # PANEL for each feature
    chosen="i4",  # the features that are scouts
    raises="f4",  # PANEL for each scout
    before="f8",  # the candidates' probabilities; 0 in an empty lane
    rest=float,  # that of all other known codes
    floor=float,  # which none of those passes
    logs="f4",
    shares="f4",
    share_total=float,
    after="f8",
    rest_factor=float,
)


@inline
def mixed(seed: int, value: int) -> int:
    """A mark for the pair."""
    product = ((int(seed) + int(value)) & MARK_MASK) * 0x9E3779B1
    return (product ^ (product >> 31)) & MARK_MASK
