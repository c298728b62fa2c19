"""The prepare step of a job that has requirements or a working folder. Only such jobs are sent this package."""
