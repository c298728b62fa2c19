"""Copies files to and from the data volume, through a helper pod. `volume.py` has what can be done."""
