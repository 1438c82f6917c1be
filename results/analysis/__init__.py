"""What researchers read: the board with its statistics, and the paper's analyses."""
