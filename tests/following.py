"""What the tests of live sources share."""

import contextlib
import http.server
import json
import shutil
import socket
import subprocess
import threading
import time

import pytest

from streamctx.live import Problem

PASSWORD = "s3cret-word"


def wait_for(condition):
    deadline = time.monotonic() + 300  # the first run may have to compile
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Follower:
    """Drives a source as a watcher does. It keeps running, or restarts for every read."""

    def __init__(self, make, restarts=True, positions=None):
        self.make = make
        self.restarts = restarts
        self.saved = {} if positions is None else positions
        self.items = None
        self.symbols, self.positions, self.problems = [], [], []

    def read(self):
        """The symbols that come before the source goes quiet or ends."""
        before = len(self.symbols)
        if self.restarts:
            self.close()
        while self.step():
            pass
        return self.symbols[before:]

    def until(self, condition):
        wait_for(lambda: (self.step(), condition())[1])

    def step(self):
        if not self.items:
            self.source = self.make()
            resume = self.source.find(self.saved)
            self.items = self.source(resume)
            self._keep(resume)
        item = next(self.items, None)
        if isinstance(item, Problem):
            self.problems.append(item.message)
        elif item is not None:
            self._keep(item.resume)
            self.problems += [problem.message for problem in item.problems]
            self.symbols += item.symbols
            self.positions += item.positions
        return item is not None

    def _keep(self, resume):
        self.saved.pop(self.source.name, None)
        self.saved[self.source.name] = resume

    def close(self):
        if self.items:
            self.items.close()
        self.items = None


class Server:
    """A Redis server on loopback."""

    def __init__(self, folder):
        if not shutil.which("redis-server"):
            pytest.skip("needs redis-server")
        self.redis = pytest.importorskip("redis", reason="needs redis-py")
        self.folder = folder
        self.port = free_port()
        self.url = f"redis://:{PASSWORD}@127.0.0.1:{self.port}/events"
        self.client = self.redis.Redis.from_url(self.url.removesuffix("/events"))

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        self.client.close()

    def start(self):
        settings = f"--bind 127.0.0.1 --port {self.port} --requirepass {PASSWORD}".split()
        self.process = subprocess.Popen(
            ["redis-server", *settings], cwd=self.folder, stdout=subprocess.DEVNULL
        )
        wait_for(self._is_up)

    def _is_up(self):
        with contextlib.suppress(self.redis.ConnectionError):
            return self.client.ping()

    def stop(self):
        self.process.kill()
        self.process.wait()

    def add(self, items):
        pipeline = self.client.pipeline(transaction=False)
        for item in items:
            pipeline.xadd("events", item)
        return [each.decode() for each in pipeline.execute()]


class Cluster:
    """librdkafka's mock cluster on loopback. Its topic has four partitions."""

    def __init__(self):
        self.kafka = pytest.importorskip("confluent_kafka", reason="needs confluent-kafka")
        self.producer = self.kafka.Producer({"test.mock.num.brokers": 1, "log_level": 0})
        self.port = next(iter(self.producer.list_topics("events", 60).brokers.values())).port
        self.url = f"kafka://127.0.0.1:{self.port}/events"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        self.producer = None  # the cluster lives as long as it does

    def add(self, values, partition=None):
        for index, value in enumerate(values):
            place = index % 4 if partition is None else partition
            self.producer.produce("events", value, partition=place)
        assert not self.producer.flush(60)

    def committed(self, group="streamctx"):
        settings = {"bootstrap.servers": f"127.0.0.1:{self.port}", "group.id": group}
        with contextlib.closing(self.kafka.Consumer(settings)) as consumer:
            partitions = [self.kafka.TopicPartition("events", each) for each in range(4)]
            return [each.offset for each in consumer.committed(partitions, 60)]


class Receiver(http.server.ThreadingHTTPServer):
    """A webhook on loopback. It answers with each of `moods` in turn, and then accepts."""

    def __init__(self, moods=(), port=0):
        super().__init__(("127.0.0.1", port), _Handler)
        self.moods = iter(moods)
        self.accepted = []
        self.logins = set()
        self.is_over = threading.Event()
        self.url = f"http://127.0.0.1:{self.server_port}/hooks/{PASSWORD}"
        threading.Thread(target=self.serve_forever, args=[0.01]).start()

    def __exit__(self, *_):
        self.is_over.set()
        self.shutdown()
        self.server_close()


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        notice = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        mood = notice.get("mood") or next(self.server.moods, 200)
        if mood == "hang":
            self.server.is_over.wait()
        elif mood != "hang up":
            if mood == 200:
                self.server.accepted.append(notice)
                self.server.logins.add(self.headers["Authorization"])
            self.send_response(mood)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

    def do_GET(self):
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass
