"""One run, a comparison of many, and a search."""
