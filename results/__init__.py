"""Whatever follows from a database with no daemon: boards, analyses, checks, exports. Internal."""
