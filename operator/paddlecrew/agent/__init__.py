"""The agent: PID 1 of every pod. It runs in users' images, so it needs only Python 3.8 and its standard library."""
