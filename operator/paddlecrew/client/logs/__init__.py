"""Reads a job's output, from its pods or from the volume."""
