"""Asks a new model about the ended windows of another run, and settles its cruxes."""
