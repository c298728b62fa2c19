"""What a job does in each phase of an attempt, from its start to the clean-up after its end."""
