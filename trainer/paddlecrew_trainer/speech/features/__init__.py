"""Spectrograms, filter banks and cepstra, and the mean and variance (CMVN) that normalise them."""
