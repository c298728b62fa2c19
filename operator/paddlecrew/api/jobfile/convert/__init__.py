"""Turns another operator's job into a TrainingJob, and names what is lost on the way."""
