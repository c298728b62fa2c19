"""A job's metrics over all its steps, and plots of them."""
