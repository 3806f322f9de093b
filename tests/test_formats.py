"""Analysts' files: XES, Parquet, xlsx and FASTQ; dates, fields and series of numbers."""

import datetime
import gzip
import json
import random
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from streamctx.cli import main
from streamctx.events import Batch, Reader, Recipe, files, line_parser, read

LOG = pd.DataFrame(
    {
        "case": [7, 7, 8],
        "activity": ["Open", 'Say "hi", go', "Open"],
        "time": pd.to_datetime(["2024-01-31 09:30:00.25", "2024-02-01", None], format="ISO8601"),
        "resource": [112, 113, 112],
        "amount": [20.0, None, 1.5],
    }
)
XES = """<?xml version="1.0" encoding="UTF-8"?>
<log xmlns="http://www.xes-standard.org/">
<global scope="event"><string key="concept:name" value="__INVALID__"/></global>
<trace><string key="concept:name" value="7"/>
 <event><string key="concept:name" value="Open"><string key="concept:name" value="inner"/></string>
  <date key="time:timestamp" value="2024-01-31T09:30:00.250"/>
  <string key="org:resource" value="112"/><float key="amount" value="20.0"/></event>
 <event><string key="concept:name" value="Say &quot;hi&quot;, go"/>
  <date key="time:timestamp" value="2024-02-01T00:00:00"/>
  <string key="org:resource" value="113"/></event>
</trace>
<trace>
 <event><string key="concept:name" value="Open"/><string key="org:resource" value="112"/></event>
 <float key="amount" value="1.5"/><string key="concept:name" value="8"/>
</trace></log>
"""
OPTIONS = {"symbol": "activity", "by": "case", "time": "time", "fields": ["resource", "amount"]}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, content):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def whole(path, **options):
    return Batch.joined(list(read(path, **options)))


def export(name):
    if name.endswith(".xes"):
        write(name, XES)
    elif name.endswith(".xlsx"):
        with pd.ExcelWriter(name) as book:
            pd.DataFrame({"note": ["a cover sheet"]}).to_excel(book, sheet_name="About")
            LOG.to_excel(book, sheet_name="Events", startrow=2, index=False)
    else:
        getattr(LOG, f"to_{name.split('.')[1]}")(name, index=False)
    return name


@pytest.mark.parametrize("block", [7, 1 << 18])
@pytest.mark.parametrize("name", ["log.csv", "log.parquet", "log.xlsx", "log.xes"])
def test_every_format_gives_the_same_events(name, block, monkeypatch):
    monkeypatch.setattr(files, "BLOCK", block)
    zipped = write(f"{name}.gz", gzip.compress(Path(export(name)).read_bytes()))
    for batch in whole(name, **OPTIONS), whole(zipped, **OPTIONS):
        assert (batch.symbols, batch.keys) == (list(LOG.activity), ["7", "7", "8"])
        assert batch.times == [1706693400.25, 1706745600, None]
        assert batch.fields == {"resource": ["112", "113", "112"], "amount": [20.0, None, 1.5]}


def test_every_format_gives_the_same_model(capsys):
    answers = set()
    for name in "log.csv", "log.parquet", "log.xlsx", "log.xes":
        options = "--symbol activity --by case --with resource,amount --time time --complete"
        assert main(f"learn {export(name)} {options} --state {name}.sctx --json".split()) == 0
        assert main(f"predict Open --state {name}.sctx --json".split()) == 0
        answers.add(capsys.readouterr().out)
    assert len(answers) == 1


def test_xes_needs_no_options():
    batch = whole(export("log.xes"))
    assert (batch.symbols[0], batch.keys, batch.times[1]) == ("Open", ["7", "7", "8"], 1706745600)


@pytest.mark.parametrize("name", ["log.parquet", "log.xlsx", "log.xes"])
def test_a_wrong_column_or_a_cut_file_is_named(name):
    with pytest.raises(ValueError, match=r'has no (column|attribute) "colour"\. Its'):
        whole(export(name), symbol="colour")
    write(name, Path(name).read_bytes()[:-100])
    with pytest.raises(ValueError, match="cut short"):
        whole(name, **OPTIONS)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('<!DOCTYPE log [<!ENTITY a "aa"><!ENTITY b "&a;&a;">]><log>&b;</log>', "XML bomb"),
        ("<log>" + "<a>" * 1000, "nests deeper"),
        ("<svg></svg>", "XML but not XES"),
    ],
)
def test_other_xml_is_refused(text, message):
    with pytest.raises(ValueError, match=message):
        whole(write("log.xes", text))


def test_memory_does_not_grow_with_an_xes_file(monkeypatch):
    monkeypatch.setattr(files, "BLOCK", 1 << 14)
    head, trace = XES[: XES.index("<trace>")], XES[XES.index("<trace>") : XES.index("</log>")]
    peaks = []
    for n in 10, 200, 1000:
        write("log.xes", head + trace * n + "</log>")
        tracemalloc.start()
        assert sum(map(len, read("log.xes"))) == 3 * n
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.5 * peaks[1]


@pytest.mark.parametrize(
    ("name", "content", "kind"),
    [
        ("a.pdf", b"%PDF-1.7\n", "a PDF document"),
        ("a.csv", b"\xd0\xcf\x11\xe0\xa1", "office document"),
        ("a.csv.zst", b"\x28\xb5\x2f\xfd", "zstd"),
        ("a.bam", gzip.compress(b"BAM\x01"), "BAM"),
        ("a.xml", XES, "an XES log"),
        ("a.mxml", '<?xml version="1.0"?><WorkflowLog/>', "an XML document"),
        ("reads.txt", "@r\nACGT\n+\nIIII\n", "a FASTQ file"),
    ],
)
def test_a_file_of_another_kind_is_named_as_such(name, content, kind):
    with pytest.raises(ValueError, match=kind):
        whole(write(name, content))
    assert len(whole(name, format="chars" if isinstance(content, str) else "bytes"))


def times(cells, **options):
    recipe = Recipe("jsonl", symbol="t", time="t", **options)
    batch = line_parser(recipe, "t").parse([json.dumps({"t": cell}) for cell in cells])
    return batch.times, [problem.message for problem in batch.problems]


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%dT%H:%M:%S",
        "%Y%m%dT%H%M%SZ",
        "%Y-%m-%d %H:%M:%S.000 UTC",
        "%Y/%m/%d %H:%M:%S",
        "%d/%m/%Y %H:%M:%S",
        "%m/%d/%Y %I:%M:%S %p",
        "%d.%m.%Y, %H:%M:%S",
        "%d-%b-%Y %H:%M:%S",
        "%B %d, %Y %H:%M:%S",
        "%a, %d %b %Y %H:%M:%S +0000",
    ],
)
def test_dates_agree_with_the_standard_library(spelling):
    seconds = random.Random(0).sample(range(-3 * 10**9, 5 * 10**9), 300)
    cells = [datetime.datetime.fromtimestamp(n, datetime.UTC).strftime(spelling) for n in seconds]
    assert times(cells) == (seconds, [])


@pytest.mark.parametrize("cell", ["01/02/2024", "24/01/31"])
def test_day_and_month_are_never_guessed(cell):
    assert "--dates dmy or --dates mdy" in times([cell])[1][0]


def test_the_order_of_day_and_month_can_be_given():
    assert times(["01/02/1970"], dates="mdy") == ([86_400], [])
    assert times(["02/01/70"], dates="dmy") == ([86_400], [])


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        ("age", ["90", "NA", "#DIV/0!", "", "1,5"], [90.0, None, None, None, 1.5]),
        ("region", ["NA", "EU"], ["NA", "EU"]),
        ("branch", ["007", "0.5"], ["007", 0.5]),
        ("user_id", ["12"], ["12"]),
        ("user_id:number", ["12"], [12.0]),
        ("age:text", ["12"], ["12"]),
    ],
)
def test_fields_are_quantities_or_categories(name, cells, expected):
    column = name.partition(":")[0]
    path = write("t.csv", f"s;{column}\n" + "".join(f"a;{cell}\n" for cell in cells))
    assert whole(path, symbol="s", fields=name).fields == {column: expected}


def test_a_word_in_a_field_of_numbers_is_a_bad_line():
    path = write("t.csv", "s,age\na,5\nb,old\n")
    with pytest.raises(ValueError, match='line 3 has "old", which is not a number'):
        whole(path, symbol="s", fields="age:number")


@pytest.mark.parametrize(
    ("cells", "doubt"),
    [("$5,9", "read as a category"), ("5,45322.39", "spreadsheet's numbers for days")],
)
def test_cells_that_may_be_misread_get_a_warning(cells, doubt):
    with pytest.warns(match=doubt):
        whole(write("t.csv", f"s,cost,t\na,{cells}\n"), symbol="s", fields="cost", time="t")


def test_a_json_record_may_lack_a_field():
    path = write("t.jsonl", '{"s": "a", "cost": 3}\n{"s": "b"}\n')
    assert whole(path, symbol="s", fields="cost").fields == {"cost": [3.0, None]}


def test_a_table_keeps_its_header_for_a_next_file_that_has_none():
    parser = line_parser(Recipe("csv", symbol="step"), "t")
    found = []
    for lines in ["id,step", "1,a"], ["2,b"], ["step;id", "c;3"]:
        found += parser.parse(lines).symbols
        parser.finish()
        parser.next_file()
    assert found == ["a", "b", "c"]


def test_a_quote_that_swallows_rows_is_named():
    with pytest.warns(match="quotation mark that closes on line 3"):
        whole(write("t.csv", 's,note\na,"see\nb,5"\n'), symbol="s")


def streams(path, **options):
    found = {}
    for batch in read(path, **options):
        name = batch.opens or list(found)[-1]
        found[name] = found.get(name, "") + "".join(each or "-" for each in batch.symbols)
    return found


def test_fastq():
    assert streams(write("r.fq", "@a x\nACGT\n+\n@III\n@b\nggn\n+b\nIII\n\n")) == {
        "a": "ACGT",
        "b": "GG-",
    }
    with pytest.raises(ValueError, match="line 5 does not begin a whole FASTQ record"):
        streams(write("r.fq", "@a\nAC\n+\nII\n@b\nAC\n+\nI"))


@pytest.mark.parametrize("block", [9, 1 << 18])
def test_both_strands(block, monkeypatch):
    monkeypatch.setattr(files, "BLOCK", block)
    found = streams(write("g.fna", ">a\nAACGN\nTTTCA\n>b\nAUG\n"), both_strands=True)
    assert found == {
        "a": "AACG-TTTCA",
        "a (reverse)": "TGAAA-CGTT",
        "b": "AUG",
        "b (reverse)": "CAU",
    }


def test_the_reported_cases(shared):
    cases = shared / "cases"
    assert len(whole(cases / "open_quote.tsv", symbol="step")) == 5
    assert len(whole(cases / "leading_quote.tsv", symbol="step")) == 2
    for name in "nanoseconds.csv", "slashes.csv", "day_first.csv":
        assert whole(cases / name, symbol="step", order_by="time").symbols == ["first", "second"]
    assert streams(cases / "peptides.faa") == {"p": "MNNGTRAKSNGT", "q": "MKTVRNAGGSA"}
    assert streams(cases / "comment.fa") == {"r1": "ACGT"}
    assert streams(cases / "reads.fastq") == {"r1": "ACGT", "r2": "GG-A"}


@pytest.mark.parametrize(
    ("change", "expected"),
    [("difference", [2, 0, 2]), ("return", [1, 0, 2]), ("abs-return", [1, 2, 2])],
)
def test_changes_are_taken_within_each_stream_and_survive_a_restart(change, expected):
    recipe = Recipe("csv", symbol="price", by="stock", change=change, cuts=[0, 0.2])
    reader = Reader(recipe)
    (first,) = reader.read([write("1.csv", "stock,price\na,100\nb,10\na,110\n")])
    (second,) = Reader.from_state(reader.state()).read([write("2.csv", "stock,price\nb,5\nb,8\n")])
    assert first.symbols + second.symbols == [None, None, *expected]


def test_a_trending_price_gets_a_warning_and_its_returns_none(capsys):
    prices = 100 * np.exp(np.cumsum(np.random.default_rng(0).normal(0, 0.01, 2000)))
    path = write("p.csv", "close\n" + "\n".join(map(str, prices)))
    with pytest.warns(match="--change return"):
        whole(path, symbol="close", quantize=4)
    with warnings.catch_warnings(action="error"):
        whole(write("r.txt", "\n".join(map(str, np.diff(prices)))), format="lines", quantize=2)
    line = "learn p.csv --symbol close --change return --cuts 25%,0,75% --json"
    assert main(line.split()) == 0
    out, err = capsys.readouterr()
    bins = json.loads(out)["bins"]
    assert "trend" not in err and len(bins) == 4 and bins[1].endswith(" to 0")
