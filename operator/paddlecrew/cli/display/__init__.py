"""What the commands print: tables, documents, progress bars and the status screen."""
