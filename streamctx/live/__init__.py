"""Watch a live source: events in, alarms out, and state that survives restarts."""

from streamctx.alarms.reports import Timeout
from streamctx.events import Problem
from streamctx.live.events import Event, Events, Source
from streamctx.live.file import FileSource
from streamctx.live.kafka import KafkaSource
from streamctx.live.pipe import PipeSource
from streamctx.live.redis_stream import RedisSource
from streamctx.live.watcher import Watcher, watch

__all__ = [
    "Event",
    "Events",
    "FileSource",
    "KafkaSource",
    "PipeSource",
    "Problem",
    "RedisSource",
    "Source",
    "Timeout",
    "Watcher",
    "watch",
]
