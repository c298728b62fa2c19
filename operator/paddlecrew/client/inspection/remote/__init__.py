"""What runs in a job's pod. It is sent there as source, so it has only the standard library of Python 3.8."""
