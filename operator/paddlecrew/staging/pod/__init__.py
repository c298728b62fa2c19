"""Reaches the volume: its claim, the helper pod that mounts it, and an exec session in that pod."""
