"""Reads a job from a YAML or JSON file, and validates it as the API server would."""
