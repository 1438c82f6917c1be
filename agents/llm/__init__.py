"""The client that talks to model providers."""
