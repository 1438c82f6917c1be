"""Loops that carry prices and news into the database."""
