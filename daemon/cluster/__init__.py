"""Workers and collectors on other machines, and the daemon's side of them. See docs/scaling.md."""
