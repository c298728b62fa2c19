"""Runs a job as processes on this machine, with the same coordinator and agent as on a cluster."""
