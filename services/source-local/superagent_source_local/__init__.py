"""The local Source: the operator, schedules and plain git repositories."""
