"""Copies between the volume and S3 or a web server, inside the cluster."""
