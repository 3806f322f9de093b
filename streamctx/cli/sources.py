"""What `watch` follows: its options, and the source that they name."""

from __future__ import annotations

import argparse
import os
from typing import Any


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "sources",
        nargs="+",
        metavar="SOURCE",
        help="files or quoted patterns, - for standard input, redis://HOST/STREAM or "
        "kafka://HOST:PORT/TOPIC",
    )
    add = parser.add_argument_group("sources").add_argument
    add("--once", action="store_true", help="stop on catching up")
    add(
        "--rotated-in",
        action="append",
        metavar="FOLDER",
        help="also look there for rotated files; may be repeated",
    )
    add("--kafka-config", metavar="FILE", help="librdkafka's properties, such as for security")
    add("--kafka-group", metavar="NAME", help="to commit offsets to (default: streamctx)")


def paths(args: argparse.Namespace) -> list[str]:
    """Names that may suggest a format. An address does not, and it may hold a password."""
    from streamctx.live.file import telling_names

    return telling_names(["-" if "://" in name else name for name in args.sources])


def open_source(args: argparse.Namespace, recipe: Any) -> Any:
    from streamctx.live import FileSource, KafkaSource, PipeSource, RedisSource

    name = args.sources[0]
    if len(args.sources) > 1 and any("://" in each or _is_pipe(each) for each in args.sources):
        raise ValueError("Only files can be watched together. Give each other source a watcher.")
    is_kafka = name.startswith("kafka://")
    if not is_kafka and (args.kafka_config or args.kafka_group):
        raise ValueError("--kafka-config and --kafka-group need a source that begins kafka://.")
    if args.rotated_in and ("://" in name or _is_pipe(name)):
        raise ValueError("--rotated-in needs a source that is a file.")
    options = recipe.to_dict()
    if _is_pipe(name):
        return PipeSource(name, **options)
    options["follow"] = not args.once
    if is_kafka:
        return KafkaSource(name, config=args.kafka_config, group=args.kafka_group, **options)
    if name.startswith(("redis://", "rediss://")):
        return RedisSource(name, **options)
    if "://" in name:
        raise ValueError("A source's address is one that begins redis://, rediss:// or kafka://.")
    is_final = args.once and not args.state  # no later run will finish a last line
    return FileSource(*args.sources, rotated_in=args.rotated_in or (), is_final=is_final, **options)


def _is_pipe(name: str) -> bool:
    return name == "-" or (os.path.exists(name) and not os.path.isfile(name))
