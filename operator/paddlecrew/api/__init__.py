"""The TrainingJob resource as pydantic models."""
