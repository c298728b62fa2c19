"""Training recipes, and the one loop that runs them alone, collectively or against parameter servers."""
