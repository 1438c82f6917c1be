"""What language models do. Internal."""
