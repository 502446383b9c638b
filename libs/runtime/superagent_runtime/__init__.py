"""The edges that every service shares: config, bus, log, blobs, git, delivery and the model."""
