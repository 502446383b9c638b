"""The Watchdog: it sees only events and heartbeats, and nudges, restarts or asks a person."""
