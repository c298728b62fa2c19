"""The commands, of which `cli/main.py` has the table."""
