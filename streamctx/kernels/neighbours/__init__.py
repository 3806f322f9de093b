"""Guesses from a stream's recent symbols and their neighbours, mixed with the trie's."""
