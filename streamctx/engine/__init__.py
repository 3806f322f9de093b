"""What is under every model: the trie, the alphabet, the streams and the budget."""

from streamctx.engine.engine import MAX_DEPTH, Engine
from streamctx.engine.rule import Rule

__all__ = ["MAX_DEPTH", "Engine", "Rule"]
