"""Checks all that a job in a namespace depends on, and says what to fix."""
