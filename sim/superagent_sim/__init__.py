"""Simulated GitHub, Feishu and model on real sockets, and the demo that uses them."""
