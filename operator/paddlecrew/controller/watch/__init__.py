"""Keeps a cache of the cluster's jobs and pods up to date."""
