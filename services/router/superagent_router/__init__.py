"""The Router: the only writer of the log."""
