"""The volume: whether it works, which job may write to the output folder, and where the results are."""
