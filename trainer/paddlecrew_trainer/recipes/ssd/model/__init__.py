"""The detector's network, its priors and loss, and the decoding of its boxes."""
