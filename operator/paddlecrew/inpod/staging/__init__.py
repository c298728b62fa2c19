"""The helper pod's program. The client runs the same code on its own end of a transfer, so it is portable too."""
