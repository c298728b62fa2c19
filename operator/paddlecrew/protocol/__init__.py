"""What the agent and the operator say to each other, and the types that all layers share. It must run on Python 3.8."""
