"""Training against Paddle's parameter servers: the trainers' side, and the servers' own."""
