"""Looks inside the ranks of a running job: their stacks, and commands beside them."""
