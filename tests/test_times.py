"""Every kind of time gives the same seconds, one at a time and by the column."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

from streamctx.times import seconds, seconds_of_each

MOMENTS = [datetime.datetime(2024, 3, 1, 12, 0, 0, 250), None, datetime.datetime(1969, 12, 31)]
SECONDS = [1709294400.00025, np.nan, -86400.0]
IN_UTC = pd.Series(MOMENTS).dt.tz_localize("UTC")


@pytest.mark.parametrize(
    "column",
    [
        SECONDS,
        [SECONDS[0], None, -86400],
        np.ma.masked_invalid(SECONDS),
        MOMENTS,
        [MOMENTS[0], pd.NaT, datetime.date(1969, 12, 31)],
        np.array(MOMENTS, "M8[ns]"),
        pd.Series(MOMENTS),
        pd.Series(MOMENTS) - pd.Timestamp(0),
        pd.Series(SECONDS, dtype="Float64"),
        IN_UTC.dt.tz_convert("Asia/Tokyo"),
        pl.Series(MOMENTS),
        pl.Series(MOMENTS).dt.replace_time_zone("UTC").dt.convert_time_zone("Asia/Tokyo"),
    ],
)
def test_kinds_of_time_agree(column):
    np.testing.assert_array_equal(seconds_of_each(column), SECONDS)
    if not isinstance(column, np.ma.MaskedArray):
        np.testing.assert_array_equal([seconds(time) for time in column], SECONDS)
        np.testing.assert_array_equal(seconds_of_each(iter(column)), SECONDS)


@pytest.mark.parametrize("bad", ["noon", "12", True, [1], float("inf"), 10**400, 1j])
def test_an_unreadable_time_is_named_with_its_place(bad):
    with pytest.raises((TypeError, ValueError), match=r"^times\[2\] is "):
        seconds_of_each([1.0, 2, bad])
    with pytest.raises((TypeError, ValueError), match=r"^time is "):
        seconds(bad)
