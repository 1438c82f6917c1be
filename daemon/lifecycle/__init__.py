"""A window's life: chosen, opened, asked, resolved, scored, and final or void."""
