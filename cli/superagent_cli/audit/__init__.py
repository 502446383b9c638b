"""`log`, `why`, `verify`, `replay` and `erase`."""
