"""Context trees taken from a trie: champions, criteria, and ways to show them."""
