"""Classifies handwritten digits, or anything else in MNIST's shape."""
