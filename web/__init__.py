"""The read-only site: served by the daemon or on its own, or published as files. Internal."""
