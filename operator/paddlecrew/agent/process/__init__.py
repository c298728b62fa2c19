"""A rank's processes: starting them, watching them, and judging how they ended."""
