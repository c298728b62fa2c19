"""Fills in the parts of a job's status that only describe it."""
