"""A rank's steps and metrics, as it reports them or as the agent detects them in its output."""
