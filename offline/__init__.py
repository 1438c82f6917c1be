"""Runs on a virtual clock: replay, demo, plan and evaluation. Internal."""
