"""A job's code: which files of a folder are uploaded, and which packages they need."""
