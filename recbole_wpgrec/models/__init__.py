"""The recommenders that the plugin adds to RecBole."""
