"""The Kubernetes API as plain JSON, for the SDK and the operator alike."""
