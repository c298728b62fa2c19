"""Resumes the training suites that paddlecrew knows, with no change to the user's code."""
