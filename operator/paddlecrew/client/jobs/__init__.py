"""What the SDK does with a TrainingJob: check, submit, wait for, update and delete it."""
