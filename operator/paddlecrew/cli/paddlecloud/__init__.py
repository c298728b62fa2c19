"""The paddlecloud command: the old PaddleCloud's commands and flags, on the SDK."""
