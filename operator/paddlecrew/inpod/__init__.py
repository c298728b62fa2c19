"""What runs inside users' images: the standard library only, Python 3.8, and relative imports for the zipapp."""
