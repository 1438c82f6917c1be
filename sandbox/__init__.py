"""Loopback servers that speak Polymarket's, feed and model protocols. Internal."""
