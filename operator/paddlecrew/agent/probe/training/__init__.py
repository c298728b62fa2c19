"""Watches a process train: its optimizer steps, its batches, and the scalars that it logs."""
