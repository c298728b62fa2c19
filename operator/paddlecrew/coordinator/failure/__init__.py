"""Finds what went wrong, whose fault it was, and whether the job restarts."""
