# The user's own items, those of recent visits first. It has no keys of its own.
