"""Reads audio, from loose files or from inside a tar."""
