"""Tags a row of three titles and a topic with any number of labels."""
