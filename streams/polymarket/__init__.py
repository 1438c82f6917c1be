"""Polymarket's catalogue, price stream and history."""
