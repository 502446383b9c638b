"""The panel: what needs a person, whether the system is healthy, and why anything happened."""
