"""Event types, the log's format, and the pure folds that several services share."""
