"""Three event logs with attributes, and the table that a general classifier needs of them."""

from __future__ import annotations

import io
import math

import lightgbm
import pandas as pd

import streamctx as sc
from bench import common

LOGS = {"Sepsis": "sepsis", "Helpdesk": "helpdesk", "BPI 2013": "bpi13"}
COLUMNS = ["case", "activity", "time"]  # the others are fields


def event_log(name):
    """The events in order of time, with an END that has no fields after each case's last."""
    file = io.BytesIO(common.read(f"{LOGS[name]}_fields.csv"))
    events = pd.read_csv(file, keep_default_na=False, na_values="")  # one case is named NA
    ends = events.drop_duplicates("case", keep="last")[COLUMNS].assign(activity=sc.END)
    return pd.concat([events, ends]).sort_index(kind="stable").reset_index(drop=True)


def arguments(log):
    """Those of `update_many`."""
    fields = log.drop(columns=COLUMNS)
    return {"symbols": log.activity, "keys": log.case, "fields": fields, "times": log.time}


def situations(log):
    """What is known after each event: three activities, their counts, the times and the fields."""
    names = log.activity.astype(str)
    by_case = log.groupby("case")
    table = by_case[list(log.columns.drop(COLUMNS))].ffill()
    for lag in range(3):
        table[f"activity {lag}"] = names.groupby(log.case).shift(lag)
    counts = pd.get_dummies(names, prefix="count", dtype=float).groupby(log.case).cumsum()
    table["length"] = by_case.cumcount() + 1.0
    table["age"] = (log.time - by_case.time.transform("first")).map(math.log1p)
    table["gap"] = by_case.time.diff().map(math.log1p)
    table["hour"] = log.time // 3600 % 24.0
    table["weekday"] = log.time // 86400 % 7.0
    table = pd.concat([table, counts], axis=1)
    texts = table.select_dtypes(exclude="number").columns
    return table.astype(dict.fromkeys(texts, "str")).astype(dict.fromkeys(texts, "category"))


def boosted(objective, table, outcomes, **settings):
    """LightGBM on one thread, with 100 trees that are shrunk enough for rare outcomes."""
    settings |= {"objective": objective, "num_threads": 1, "verbose": -1, "seed": 0}
    settings |= {"learning_rate": 0.05, "lambda_l2": 1.0}
    return lightgbm.train(settings, lightgbm.Dataset(table, outcomes))
