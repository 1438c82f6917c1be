"""Tapes: folders that record a stretch of the world."""
