"""Writes the CRD and the API reference from the models."""
