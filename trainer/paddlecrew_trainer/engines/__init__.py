"""An engine turns each rank's gradients into new weights, and knows what a checkpoint needs to go on doing so."""
