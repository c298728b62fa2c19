"""From COCO annotations and image files to augmented training samples."""
