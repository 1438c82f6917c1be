"""The running service. Internal."""
