"""Learn a backlog in shards, on any `concurrent.futures.Executor`. See docs/sharding.md."""

from streamctx.sharding.cutting import cut_by_key, cut_files, cut_sequence
from streamctx.sharding.training import ShardError, learn_sharded

__all__ = ["ShardError", "cut_by_key", "cut_files", "cut_sequence", "learn_sharded"]
