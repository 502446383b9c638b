"""A small shop with a bug, the people who work on it, and a model scripted to help them."""
