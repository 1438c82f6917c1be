"""`cruxd doctor`: tries each source and model once, through the clients that the daemon uses."""
