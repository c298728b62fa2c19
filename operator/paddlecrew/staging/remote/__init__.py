"""The program that runs in the helper pod, on Python 3.8 alone. The client runs it too, on its end of a transfer."""
