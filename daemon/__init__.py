"""The service: configuration, scheduling, the window lifecycle and the commands. Internal."""
