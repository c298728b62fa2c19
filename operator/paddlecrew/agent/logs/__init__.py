"""A rank's output, on its way to the pod's log and to log.txt on the volume."""
