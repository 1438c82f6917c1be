"""Feeds and news searches."""
