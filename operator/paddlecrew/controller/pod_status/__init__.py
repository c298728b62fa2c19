"""Reads from a pod whether it runs, why it is pending, and why it terminated."""
