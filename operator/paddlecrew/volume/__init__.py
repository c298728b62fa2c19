"""Staging: the client's side of the helper program, over any byte stream."""
