"""Forecasts of a window's market: with and without news, and given each crux."""
