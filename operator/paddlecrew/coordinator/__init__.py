"""Every decision about a job, as a pure function of what is known. See docs/architecture.md."""
