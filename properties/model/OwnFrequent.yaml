# The user's own items, by their number of rows. It has no keys of its own.
