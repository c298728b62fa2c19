"""Progress and metrics, for the log, the job's status, TensorBoard and the terminal."""
