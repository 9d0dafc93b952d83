# OwnRecent, and then Transitions. It has no keys of its own.
