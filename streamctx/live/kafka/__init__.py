"""Kafka as a source. `client` talks to the cluster, and `source` turns messages into events."""

from streamctx.live.kafka.source import KafkaSource

__all__ = ["KafkaSource"]
