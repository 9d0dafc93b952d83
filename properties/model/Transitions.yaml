# The items that stand near the user's newest items in any history. It has no keys of its own.
