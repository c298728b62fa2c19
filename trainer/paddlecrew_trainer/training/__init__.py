"""One rank's run: the device, the first weights, the loop, the evaluation and the export."""
