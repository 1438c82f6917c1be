"""Workers and collectors on other machines, and the daemon's side of them.

See docs/guides/scale-out.md.
"""
