"""Measures a resolver, or routing alone, on labelled cases."""
