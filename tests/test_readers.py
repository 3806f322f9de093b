import gzip
import io
import math
import sys
import tracemalloc

import msgpack
import pytest

from streamctx import END
from streamctx.events import Reader, Recipe, line_parser, read, recipe_for
from streamctx.events import files as sources

TABLE = "case,activity\n1,Open\nNA,null\n1,\n007,007\n"
EVENTS = [("1", "Open"), ("NA", "null"), ("1", None), ("007", "007")]
COLUMNS = {"symbol": "activity", "by": "case"}


@pytest.fixture(params=[1 << 18, 5], ids=["whole", "tiny blocks"])
def write(request, tmp_path, monkeypatch):
    """Writes a file. Every test that uses it also runs with block ends all over the place."""
    monkeypatch.setattr(sources, "BLOCK", request.param)
    monkeypatch.chdir(tmp_path)

    def write(name, content):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    return write


def column(name, paths, **options):
    return [each for batch in read(paths, **options) for each in getattr(batch, name)]


def symbols(paths, **options):
    return column("symbols", paths, **options)


def events(paths, **options):
    options = COLUMNS | options
    return list(zip(column("keys", paths, **options), symbols(paths, **options)))


def numbers(cells, **options):
    parser = line_parser(Recipe("lines", quantize=2, **options), "numbers")
    batch = parser.parse(cells)
    return batch.symbols, [bad.message for bad in batch.bad]


@pytest.mark.parametrize(
    "content",
    [
        TABLE,
        TABLE.replace(",", ";"),
        TABLE.replace(",", "\t"),
        TABLE.replace(",", "|"),
        TABLE.replace(",", " , "),
        TABLE.replace("\n", "\r\n"),
        TABLE.replace("\n", "\r"),
        TABLE.replace("\n", ",\n"),
        TABLE.replace("\n", "\n\n , \n   \n"),
        TABLE.rstrip(),
        "\ufeff" + TABLE,
        "Tickets, by week\n\n" + TABLE,
        "sep=;\n" + TABLE.replace(",", ";"),
        TABLE.replace("case,activity", " CASE ,Activity  "),
        TABLE.replace("NA,", "\ufeffcase,activity\nNA,"),
        'note,case,activity\n"a\n""b"",\n\nc","1","Open"\n,NA,null\nx,1,""\n,007,007\n',
        gzip.compress(TABLE.encode()),
    ],
)
def test_ordinary_ways_to_save_a_table_agree(write, content):
    assert events(write("t.CSV", content)) == EVENTS


def test_quoted_line_breaks_are_kept_and_counted(write):
    path = write("t.csv", 'Title\ncase,activity\n1,"a\r\nb"\n\n2,c\n')
    assert events(path) == [("1", "a\nb"), ("2", "c")]
    assert column("lines", path, **COLUMNS) == [3, 6]


def test_a_title_that_is_a_columns_name_is_not_the_header():
    parser = line_parser(Recipe("csv", symbol="activity"), "t")
    assert parser.parse(["Activity", "case;activity", "1;a"]).symbols == ["a"]


def test_one_column_has_no_delimiter(write):
    path = write("t.csv", 'x\na,b\n""\n\nc;d\n')
    assert symbols(path, symbol="x") == ["a,b", None, "c;d"]


def test_several_columns_make_a_tuple(write):
    path = write("t.csv", "k,a,b\n1,x,y\n1,x,\n1,,\n")
    assert symbols(path, symbol=["a", "b"]) == [("x", "y"), ("x", ""), None]


def test_accents_compare_equal_however_they_are_stored(write):
    assert symbols(write("t.txt", "e\u0301" * 9)) == ["é"] * 9
    assert symbols(write("t.jsonl", '{"s": " e\\u0301"}\n{"s": "é"}'), symbol="s") == ["é"] * 2


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_must_be_named(write, encoding):
    path = write("t.csv", "case,activity\n1,café\n".encode(encoding))
    assert events(path, encoding=encoding) == [("1", "café")]
    with pytest.raises(ValueError, match=r"t.csv, line [12] .*--encoding"):
        events(path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Title\ncase,activty,time\n1,a,2\n", 'no column "activity". .* case, activty, time.'),
        ("Title\nid;step\n1;a\n2;b\n", "columns are: id, step."),
        ("case,activity,Activity \n1,a,b\n".replace(",activity", ",ACTIVITY"), "2 columns"),
        (TABLE + "1,a,b\n", "line 6 has 3 cells"),
        (TABLE + "1\n", "line 6 has 1 cell,"),
        (TABLE + '1,"a\n2,b\n', "line 6 has a quotation mark"),
        (TABLE + ",a\n", 'line 6 has an empty "case"'),
        ("", "t.csv is empty"),
        ("\n\n", "t.csv is empty"),
        ("case,activity\n", "t.csv is empty"),
        (b"PK\x03\x04\x00\x00", "--format bytes"),
        (b"\x89PNG", "--format bytes"),
        (gzip.compress(TABLE.encode())[:-6], "damaged gzip"),
    ],
)
def test_errors_name_the_cause(write, content, message):
    with pytest.raises(ValueError, match=message):
        events(write("t.csv", content))


def test_an_endless_line_is_refused_but_words_may_share_one(write, monkeypatch):
    monkeypatch.setattr(sources, "MAX_LINE", 100)
    monkeypatch.setattr(sources, "BLOCK", 16)
    path = write("t.txt", "a\n" + "word " * 100)
    with pytest.raises(ValueError, match="line 2 is longer than the limit of 100"):
        symbols(path, format="lines")
    assert symbols(path, format="words") == ["a"] + ["word"] * 100
    assert column("lines", path, format="words") == [1] + [2] * 100


def test_a_row_of_totals_is_pointed_out(write):
    with pytest.warns(UserWarning, match="row of totals"):
        symbols(write("t.csv", "day,x\n1,2\nTotal,2\n"), symbol="x", quantize=2)


def test_no_break_spaces_are_spaces_and_lookalikes_are_pointed_out(write):
    with pytest.warns(UserWarning, match='both "a b" and "A b.", which are read as different'):
        assert symbols(write("t.csv", "s\na\xa0b\nA b.\n"), symbol="s") == ["a b", "A b."]


def test_json_values_keep_their_types(write):
    lines = ['{"s": 7, "k": {"id": 1}}', "", '{"S": "7", "k": {"id": 2}, "x": NaN}']
    lines += ['{"s": null, "k.id": 0}', f'{{"s": {2**70 + 1}, "k": {{"id": 1}}}}']
    found = events(write("t.jsonl", "\n".join(lines)), symbol="s", by="k.id")
    assert found == [(1, 7), (2, "7"), (0, None), (1, 2**70 + 1)]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"t": 1}', 'line 2 has no field "s". Its fields are: t.'),
        ('{"s": 1', "line 2 is not one whole JSON object"),
        ('[{"s": 1}]', "jq -c"),
        ('{"s": {"a": 1}}', "outer.inner"),
        ("[" * 5000, "line 2 is not one whole JSON object"),
    ],
    ids=range(5),
)
def test_bad_json_names_its_line(write, line, message):
    with pytest.raises(ValueError, match=message):
        symbols(write("t.jsonl", '{"s": 1}\n' + line), symbol="s")


@pytest.mark.parametrize(
    ("format", "expected", "lines"),
    [
        ("chars", list("a b\n\nc"), [1, 1, 1, 1, 2, 3]),
        ("bytes", list(b"a b\r\n\nc"), [1, 1, 1, 1, 1, 2, 3]),
        ("words", ["a", "b", "c"], [1, 1, 3]),
        ("lines", ["a b", "c"], [1, 3]),
        ("sequences", ["a", "b", END, "c", END], [1, 1, 1, 3, 3]),
    ],
)
def test_text_formats(write, format, expected, lines):
    path = write("t", "a b\r\n\nc")
    assert symbols(path, format=format) == expected
    assert column("lines", path, format=format) == lines


def test_fasta_records_are_streams_and_unknown_bases_gaps(write):
    path = write("t.fa", ">one first\nACgt\n\nnA\n;note\n>empty\n>two\nTR-T\n")
    assert symbols(path) == [*"ACGT", None, *"AT", None, None, "T"]
    assert column("lines", path) == [2, 2, 2, 2, 4, 4, 8, 8, 8, 8]
    assert [batch.opens for batch in read(path) if batch.opens] == ["one", "two"]
    assert symbols(path, complete=True)[5:] == ["A", END, "T", None, None, "T", END]


def test_n_is_a_residue_in_a_protein(write):
    path = write("t.fasta", ">p\nMENnXL*\n")
    reader = Reader(recipe_for([path]))
    assert [s for batch in reader.read([path]) for s in batch.symbols] == [*"MENN", None, "L", None]
    assert reader.recipe.residues == "protein"
    with pytest.raises(ValueError, match=r'line 2 has "E".*--residues protein'):
        symbols(path, residues="dna")
    with pytest.raises(ValueError, match='does not begin with a ">"'):
        symbols(write("u.fasta", "ACGT\n"))


@pytest.mark.parametrize(
    "cells",
    [
        ["1234.5", "-0.25", "3"],
        ["1234,5", "-0,25", "3"],
        ["1,234.5", "-.25", "3e0"],
        ["1.234,5", "\u22120,25", "+3"],
        ["1\xa0234,5", "-2,5E-1", "3,000"],
    ],
)
def test_numbers_in_many_spellings(cells):
    assert numbers(cells) == ([1234.5, -0.25, 3], [])


def test_doubtful_numbers_are_never_guessed():
    assert "--decimal" in numbers(["1,234"])[1][0]
    assert numbers(["1,234"], decimal=",")[0] == [1.234]
    assert numbers(["1,234"], decimal=".")[0] == [1234]
    assert numbers(["1.234", "0,5"])[0] == [1234, 0.5]
    assert "not a number" in numbers(["1.5", "2,5"])[1][0]
    assert "not a number" in numbers(["#DIV/0!"])[1][0]
    assert all(map(math.isnan, numbers(["NA", "nan", "n/a"])[0]))


@pytest.mark.parametrize(
    "times",
    [
        ["10", "9", "9.0"],
        ["1700000000000000001", "1700000000000000000", "1700000000000000000"],
        ["2024-01-02", "2024-01-01 09:00", "2024-01-01T09:00:00"],
        ["2024-01-01T09:00Z", "2024-01-01T10:00+02:00", "2024-01-01T03:00-0500"],
    ],
)
def test_order_by_spans_files_and_keeps_ties(write, times):
    paths = [write(f"{s}.csv", f"s,t\n{s},{time}\n") for s, time in zip("cab", times)]
    (batch,) = read(paths, symbol="s", order_by="t")
    assert batch.symbols == ["a", "b", "c"]
    assert batch.source_of(2) == "c.csv"


@pytest.mark.parametrize("time", ["01/02/2024", "2024-02-30", "", "5", "2024-01-01T09:00Z"])
def test_times_that_cannot_be_compared_are_refused(write, time):
    with pytest.raises(ValueError, match="line 3 has"):
        symbols(write("t.csv", f"s,t\na,2024-01-01\nb,{time}\n"), symbol="s", order_by="t")


def test_complete_cases_end_at_their_last_row_in_any_file(write):
    paths = write("a.csv", "case,activity\n1,a\n2,b\n"), write("b.csv", "activity,case\nc,1\n")
    expected = [("1", "a"), ("2", "b"), ("2", END), ("1", "c"), ("1", END)]
    assert events(paths, complete=True) == expected


@pytest.mark.parametrize("content", [b"s\na\n", b'\n{"s": "a"}', gzip.compress(b"s\na\n")])
def test_standard_input_shows_its_own_kind_of_table(monkeypatch, content):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(content))))
    assert symbols("-", symbol="s") == ["a"]


def test_a_reader_goes_on_from_its_state(write):
    first, second = (write(f"{n}.log", "\n".join(map(str, range(n, 90, 7)))) for n in (0, 3))
    reader = Reader(recipe_for([first], quantize=3))
    found = [s for batch in reader.read([first]) for s in batch.symbols]
    reader = Reader.from_state(msgpack.unpackb(msgpack.packb(reader.state())))
    found += [s for batch in reader.read([second]) for s in batch.symbols]
    assert found == symbols([first, second], format="lines", quantize=3)


def test_a_parser_skips_bad_lines_and_resumes_after_any_line():
    data = b'Title\ns,k\na,1\nb\n"c\r\nd",2\r\n\xff,1\n"e"x,1\nf,3\n'
    recipe = Recipe("csv", symbol="s", by="k")
    whole = line_parser(recipe, "t").parse_bytes(data)
    assert (whole.symbols, whole.lines) == (["a", "c\nd", "f"], [3, 5, 9])
    assert [bad.line for bad in whole.bad] == [4, 7, 8]
    state, found, bad = line_parser(recipe, "t").state(), [], []
    for number, line in enumerate(data.splitlines(keepends=True), 1):
        parser = line_parser(recipe, "t")
        parser.restore(msgpack.unpackb(msgpack.packb(state)))
        batch, state = parser.parse_bytes(line, number), parser.state()
        found, bad = found + list(zip(batch.symbols, batch.lines)), bad + batch.bad
    assert (found, bad) == (list(zip(whole.symbols, whole.lines)), whole.bad)


def test_a_doubt_is_told_after_the_bad_lines_of_its_block():
    parser = line_parser(Recipe("jsonl", symbol="s", fields="weight"), "t")
    batch = parser.parse_bytes(b'{"s": "a", "weight": "5 kg"}\r\n\xff\r\nb\r\n')
    assert batch.symbols == ["a"]
    assert [problem.line for problem in batch.problems] == [2, 3, None]


def test_a_doubt_about_a_queue_has_no_position():
    parser = line_parser(Recipe("jsonl", symbol="s", fields="weight"), "t")
    batch = parser.parse_records([{"s": "a", "weight": "5 kg"}, {}], ["1-0", "2-0"])
    assert (batch.symbols, batch.positions) == (["a"], ["1-0"])
    assert [problem.position for problem in batch.problems] == ["2-0", None]
    assert "read as a category" in batch.problems[1].message


def test_memory_does_not_grow_with_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "BLOCK", 4096)
    peaks = []
    for n in 5000, 50_000:
        (tmp_path / "t.csv").write_text("case,activity\n" + "1,Open\n2,Close\n" * n)
        tracemalloc.start()
        assert sum(map(len, read(tmp_path / "t.csv", complete=True, **COLUMNS))) == 2 * n + 2
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]


def test_real_files(shared):
    data = shared / "data"
    keys = column("keys", data / "sepsis_events.csv.gz", **COLUMNS)
    assert (len(keys), len(set(keys)), "NA" in keys) == (15_214, 1050, True)
    assert sum(map(len, read(data / "ecoli536.fasta.gz"))) == 4_938_920


def timed(times):
    rows = (f"{case},s,{time + case * 100}\n" for time in times for case in (2, 1))
    return "case,activity,t\n" + "".join(rows)


def test_a_table_with_the_newest_row_first_is_refused(write):
    path = write("t.csv", timed([4, 3, 2, 1]))
    with pytest.raises(ValueError, match=r'first at t.csv, line 4\. .* --order-by "t"'):
        events(path, time="t")
    assert column("times", path, **COLUMNS, time="t", order_by="t")[:2] == [101, 102]


def test_a_stray_time_gets_a_note_and_ties_or_other_streams_none(write, recwarn):
    events(write("t.csv", timed([1, 1, 1, 2])), time="t")
    paths = [write("new.csv", "s,t\na,8\nb,9\n"), write("old.csv", "s,t\na,1\nb,2\n")]
    symbols(paths, symbol="s", time="t")
    assert not recwarn
    with pytest.warns(UserWarning, match="line 22 is earlier"):
        assert len(events(write("t.csv", timed([*range(10), 5])), time="t")) == 22
