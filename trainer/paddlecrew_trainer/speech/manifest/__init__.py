"""Reads the lists of utterances, as JSON Lines or as a Kaldi folder."""
