"""The reconcile loop and the agents' endpoint, shared by the controller and the local runner."""
