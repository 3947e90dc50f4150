"""Ways to look at a graph: a table, a picture, and a player that steps through a sweep."""
