"""`paddlecrew dashboard`: pages that the user's own machine serves to their browser."""
