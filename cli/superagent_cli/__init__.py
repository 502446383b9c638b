"""The `superagent` command."""
