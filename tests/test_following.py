"""Following files: each line comes once, whatever is done to them, and any loss is reported."""

import gzip
import os
import random
import shutil
import subprocess
import threading
from pathlib import Path

import pytest
from following import Follower

import streamctx as sc
from streamctx.live import FileSource, file, lines
from streamctx.live.logs import log as logs
from streamctx.live.logs import rotation
from streamctx.session import Session


@pytest.fixture(autouse=True)
def hurry(monkeypatch):
    monkeypatch.setattr(file, "POLL", 0)
    monkeypatch.setattr(file, "SEARCH", 0.01)


class Log(Follower):
    """A file of numbered lines, and its follower."""

    def __init__(self, path, restarts=True, positions=None, **options):
        options = {"format": "lines"} | options
        super().__init__(lambda: FileSource(self.path, **options), restarts, positions)
        self.path = path
        self.n = 0
        path.parent.mkdir(exist_ok=True, parents=True)
        path.touch()

    def text(self, n):
        self.n += n
        return "".join(f"{number}\n" for number in range(self.n - n, self.n))

    def write(self, n, path=None):
        append(path or self.path, self.text(n))

    def rotate(self, move=os.rename):
        for number in range(5, 0, -1):
            if os.path.exists(f"{self.path}.{number}"):
                os.rename(f"{self.path}.{number}", f"{self.path}.{number + 1}")
        move(self.path, f"{self.path}.1")
        self.path.write_text("")

    def logrotate(self, *directives):
        if not shutil.which("logrotate"):
            pytest.skip("needs logrotate")
        path = self.path.resolve()
        settings = path.parent / "rotate.conf"
        settings.write_text("\n".join([f"{path} {{", "rotate 9", "create", *directives, "}\n"]))
        settings.chmod(0o644)
        command = ["logrotate", "--force", "--state", path.parent / "rotate.status", settings]
        subprocess.run(command, check=True)

    def check(self):
        self.read()
        assert self.symbols == numbers(0, self.n)
        assert self.positions == list(range(1, self.n + 1)) and not self.problems


def append(path, text):
    with open(path, "a") as stream:
        stream.write(text)


def numbers(start, stop):
    return [str(number) for number in range(start, stop)]


@pytest.fixture(params=[False, True], ids=["running", "restarting"])
def restarts(request):
    return request.param


@pytest.fixture
def log(restarts, tmp_path):
    log = Log(tmp_path / "logs" / "app.log", restarts)
    yield log
    log.close()


def test_a_half_written_line_waits(log):
    for byte in "café\r\nthé\n".encode():
        with open(log.path, "ab") as stream:
            stream.write(bytes([byte]))
        log.read()
    assert (log.symbols, log.positions, log.problems) == (["café", "thé"], [1, 2], [])


@pytest.mark.parametrize("move", [os.rename, shutil.copy])
def test_no_line_is_lost_or_repeated_in_rotations(log, move):
    rng = random.Random(0)
    log.write(3)
    for _ in range(40):
        log.read()
        for _ in range(rng.randrange(4)):
            log.write(rng.choice([0, 1, 5, 2000]))
            log.rotate(move)
        log.write(rng.choice([1, 5, 2000]))
    log.check()


@pytest.mark.parametrize(
    "directives",
    [
        "extension .log",
        "addextension .log",
        "addextension .old",
        "compress",
        "compress, delaycompress",
        "compress, extension .log",
        "compress, copytruncate",
        "compress, nocreate",
        "dateext, dateformat -%Y%m%d-{turn}, compress",
        "dateext, dateformat -%Y%m%d-{turn}, extension .log",
        "olddir old",
        "olddir old, compress, copytruncate",
        "olddir ../archive, compress",
        "olddir ../archive, renamecopy",
    ],
)
@pytest.mark.parametrize("is_linked", [False, True], ids=["plain", "linked"])
def test_logrotate_loses_nothing(log, directives, is_linked, tmp_path):
    for folder in "logs/old", "archive", "links/here":
        (tmp_path / folder).mkdir(parents=True)
    if is_linked:
        (tmp_path / "links/here/current").symlink_to(log.path)
        log.path = tmp_path / "links/here/current"
    log.write(3)
    log.read()
    for turn, n_lines in enumerate([2000, 1, 1500, 4, 2000, 30]):
        log.write(n_lines)
        log.logrotate(*directives.format(turn=turn).split(", "))
        if turn == 2:
            log.write(7)
            log.read()
    log.write(5)
    log.check()


def test_a_busy_writer_and_logrotate_at_once(log):
    def write_and_rotate():
        for _ in range(8):
            for _ in range(20):
                log.write(40)
            log.logrotate("compress")

    log.write(1)
    log.logrotate()  # it skips the test, if it must, in this thread
    log.n = 0
    log.read()
    writer = threading.Thread(target=write_and_rotate)
    writer.start()
    while writer.is_alive():
        log.read()
    log.check()


def test_files_that_were_rotated_before_the_first_run_are_left_alone(log):
    for name in "app.log.1", "app.log.2":
        append(log.path.with_name(name), f"old {name}\n")
    for _ in range(3):
        log.write(5)
        log.read()
        log.logrotate("compress", "delaycompress")
    log.check()


def test_a_writer_that_goes_on_with_the_old_file(log):
    with open(log.path, "a", buffering=1) as slow:
        log.write(10)
        log.read()
        log.logrotate()
        for _ in range(20):
            log.write(3)
            log.read()
            text = log.text(2)
            slow.write(text[:-2])
            slow.flush()
            log.read()
            slow.write(text[-2:])
            log.read()
    log.check()


def test_late_lines_in_a_file_that_was_compressed_away(tmp_path):
    log = Log(tmp_path / "app.log", restarts=False)
    with open(log.path, "a", buffering=1) as slow:
        log.write(10)
        log.read()
        log.logrotate("compress")
        for _ in range(3):
            slow.write(log.text(2))
            log.write(3)
            log.read()
    log.logrotate("compress")
    log.write(1)
    log.check()


def test_an_old_files_last_line_ends_once_its_writer_has_moved_on(log, monkeypatch):
    log.write(2)
    log.read()
    old = log.path.rename(log.path.with_name("old-name"))
    log.write(1, old)
    assert log.read() == ["2"]
    append(old, "no line end")
    log.path.write_text("new\n")
    assert log.read() == ["new"]
    monkeypatch.setattr(logs, "GRACE", 0)
    assert log.read() == ["no line end"] and not log.problems


@pytest.mark.parametrize("how", ["renamed over", "with a backup", "in place"])
def test_a_longer_copy_of_itself_is_not_learned_twice(log, how):
    log.write(2000)
    log.read()
    text = log.path.read_text() + log.text(10)
    if how == "in place":
        for size in 0, 5000:
            log.path.write_text(text[:size])
            log.read()
        log.path.write_text(text)
    else:
        log.path.with_name("new").write_text(text)
        if how == "with a backup":
            log.path.rename(log.path.with_name("app.log~"))
        log.path.with_name("new").rename(log.path)
    log.read()
    log.write(5)
    log.check()


def test_a_new_file_with_the_same_lines_is_new(log):
    for n_rotations in 1, 2, 0:
        append(log.path, "start\nstop\n")
        log.read()
        log.rotate()
        if n_rotations == 2:
            append(log.path, "start\nstop\n")
            log.rotate()
    assert log.symbols == ["start", "stop"] * 4 and not log.problems


def test_a_backup_and_another_programs_log_are_not_read(log):
    log.write(5)
    log.read()
    shutil.copy(log.path, log.path.with_name("app.log.2024-01-31"))
    os.utime(log.path.with_name("app.log.2024-01-31"), ns=(0, log.path.stat().st_mtime_ns - 1))
    (log.path.parent / "b").mkdir()
    for name in "app-2.log", "b/app.log", "b/app.log.1":
        append(log.path.parent / name, "another\n")
    log.write(5)
    log.read()
    log.rotate()
    log.write(5)
    log.check()


def test_an_unusual_name_is_learned_from_the_file_that_was_being_read(log):
    log.write(5)
    log.read()
    for number in 1, 2, 3:
        log.write(5)
        log.path.with_name(f"app-{number}.log.gz").write_bytes(gzip.compress(log.path.read_bytes()))
        log.path.unlink()
    log.write(5)
    log.check()


def test_numbered_logs_that_share_an_archive_stay_apart(restarts, tmp_path):
    (tmp_path / "archive").mkdir()
    log, other = (Log(tmp_path / "logs" / f"worker-{n}.log", restarts) for n in (1, 2))
    other.n = 1000
    for _ in range(3):
        log.write(5)
        log.read()
        for each in log, other:
            each.write(5)
            each.logrotate("olddir ../archive")
    log.check()


def test_a_far_folder_is_named(restarts, tmp_path):
    far = tmp_path / "far/away"
    far.mkdir(parents=True)
    log = Log(tmp_path / "var/log/app.log", restarts, rotated_in=[far])
    log.write(5)
    log.read()
    for _ in range(3):
        log.write(5)
        log.logrotate(f"olddir {far}", "compress")
    log.check()


def test_more_rotations_than_are_opened_at_once(log):
    log.write(5)
    log.read()
    for number in range(100):
        log.write(2)
        log.path.rename(f"{log.path}-2024{number:04}")
    log.write(2)
    log.check()


def test_a_writer_that_does_not_append_leaves_nuls(log):
    with open(log.path, "w", buffering=1) as writer:
        for turn, n_lines in enumerate([3, 2000, 60_000, 5, 2000, 4]):
            writer.write(log.text(n_lines))
            if turn != 3:
                log.read()
            writer.write(log.text(2))
            log.logrotate("copytruncate", "compress", "delaycompress")
        writer.write(log.text(2))
    assert log.path.read_bytes().startswith(bytes(300_000))
    log.check()


def test_a_table_keeps_its_header_unless_a_new_file_has_one(restarts, tmp_path):
    log = Log(tmp_path / "app.csv", restarts, format="csv", symbol="event")
    for text in "id,event\n1,a\n", "2,b\n3,c\n", "4,d\n", "event;id\ne;5\n", "f;6\n":
        append(log.path, text)
        if text != "4,d\n":
            log.read()
        log.logrotate("copytruncate")
    assert log.symbols == list("abcdef") and not log.problems


def test_a_copy_made_before_the_last_lines_were_read_is_not_read_again(log):
    log.write(2000)
    log.read()
    shutil.copy(log.path, f"{log.path}.1")
    log.write(3)
    log.read()
    log.path.write_text(log.text(4))
    log.read()
    assert log.symbols == numbers(0, log.n)


def test_a_truncation_without_a_copy_is_reported(log):
    log.write(5)
    log.read()
    log.path.write_text(log.text(50))
    assert log.read() == numbers(5, 55) and log.positions[-1] == 55
    log.read()
    assert len(log.problems) == 1 and "truncated, replaced or deleted" in log.problems[0]


def test_files_rotated_out_of_existence_are_reported_and_the_rest_read(tmp_path):
    log = Log(tmp_path / "app.log")
    log.write(5)
    log.read()
    for _ in range(4):
        log.write(5)
        log.logrotate("rotate 2", "compress")
    assert log.read() == numbers(15, 25) and len(log.problems) == 1


def test_a_damaged_archive_is_reported(log):
    log.write(5)
    log.read()
    log.rotate()
    packed = gzip.compress(log.text(20_000).encode())
    log.path.with_name("app.log-20240131.gz").write_bytes(packed[:-100])
    log.write(1)
    assert log.read()[-1] == "20005" and "is damaged" in log.problems[0]


def test_bad_lines_are_reported_and_skipped(log, monkeypatch):
    monkeypatch.setattr(lines, "MAX_LINE", 300_000)
    log.path.write_bytes(b"a\n\xff\n" + b"x" * 1_000_000 + b"\n\0\0b\n")
    assert log.read() == ["a", "b"] and log.positions == [1, 4]
    assert "line 2 is not utf-8" in log.problems[0] and "line 3 is longer" in log.problems[1]


def test_logs_of_one_name_keep_their_own_positions_and_may_move(tmp_path):
    saved = {}
    first, second = (Log(tmp_path / name / "app.log", positions=saved) for name in "ab")
    for log, n_lines in (first, 300), (second, 350), (first, 5), (second, 5):
        log.write(n_lines)
        log.check()
    first.path = first.path.parent.rename(tmp_path / "moved") / "app.log"
    for log in first, second:
        log.write(5)
        log.check()


def test_a_pattern_takes_new_files_but_not_rotated_ones(restarts, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first, second = Log(tmp_path / "a.log"), Log(tmp_path / "b.log")
    second.n = 1000
    second.path.unlink()
    first.write(2)
    first.read()
    both = Follower(lambda: FileSource("*.log", format="lines"), restarts, first.saved)
    first.write(1)
    assert both.read() == ["2"] and both.positions == ["a.log:3"]
    first.write(1)
    first.logrotate("extension .log")
    first.write(1)
    second.write(2)
    both.read()
    both.until(lambda: len(both.symbols) >= 5)
    second.path.unlink()
    both.read()
    assert sorted(both.symbols) == ["1000", "1001", "2", "3", "4"]
    assert sorted(both.positions) == ["a.log:3", "a.log:4", "a.log:5", "b.log:1", "b.log:2"]
    assert first.read() == []


def test_rotated_files_that_are_named_too_are_read_first_and_once(tmp_path):
    log = Log(tmp_path / "app.log")
    for _ in range(3):
        log.write(5)
        log.logrotate("compress", "delaycompress")
    follower = Follower(lambda: FileSource(*sorted(tmp_path.glob("app.log*")), format="lines"))
    for _ in range(2):
        log.write(5)
        follower.read()
        log.logrotate("compress", "delaycompress")
    assert follower.symbols == numbers(0, 25) and not follower.problems


def test_lag_is_the_bytes_not_yet_read(tmp_path):
    log = Log(tmp_path / "app.log", restarts=False)
    log.write(200_000)
    log.until(lambda: log.source.lag)
    assert log.source.lag < log.path.stat().st_size
    log.read()
    assert log.source.lag == 0


def test_a_patterns_log_is_remembered_until_all_its_files_are_gone(tmp_path):
    log = Log(tmp_path / "app.log")
    log.make = lambda: FileSource(tmp_path / "*.log", format="lines")
    log.write(2)
    log.read()
    for turn in range(3):
        log.write(2)
        log.logrotate("nocreate", "compress")
        if turn != 1:
            log.read()
            log.read()
    assert log.symbols == numbers(0, 8)
    for path in tmp_path.glob("app.log*"):
        path.unlink()
    log.read()
    assert list(log.saved.values()) == [{}]


def test_a_new_log_that_may_not_be_read_yet_is_waited_for(tmp_path, monkeypatch):
    def refuse(path):
        raise PermissionError(13, "Permission denied")

    log = Log(tmp_path / "app.log", restarts=False)
    log.write(2)
    log.read()
    log.rotate()
    log.write(2)
    with monkeypatch.context() as patch:  # root may read anything
        patch.setattr(rotation, "Cursor", refuse)
        assert log.read() == []
    assert log.read() == ["2", "3"] and len(log.problems) == 1


def test_a_position_of_format_1_goes_on_through_rotations(tmp_path):
    fixtures = Path(__file__).parent / "snapshots" / "sessions"
    saved = Session(sc.load(fixtures / "lines.snapshot")).positions()
    log = Log(tmp_path / "app.log", positions={name: place[0] for name, place in saved.items()})
    shutil.copyfile(fixtures / "app.log", log.path)
    (resume,) = log.saved.values()
    resume["mark"][1] = log.path.stat().st_mtime_ns - 10**9  # as if it had been saved just now
    for _ in range(2):
        log.write(3)
        log.logrotate("compress")
    assert log.read() == numbers(0, 6) and log.positions[0] == 21 and not log.problems
