"""From a user's own log to a model, and from a model to lists."""
