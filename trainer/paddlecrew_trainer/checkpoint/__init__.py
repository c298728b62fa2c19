"""What a run leaves on disk to go on from: checkpoints, their provenance, and the model's folder."""
