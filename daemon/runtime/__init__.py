"""What runs the daemon's work: loops, jobs, the inbox, the clock and the log."""
