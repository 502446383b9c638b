"""The Worker: it claims a Ticket, lets the model work on it in a sandbox, and ends with a Report."""
