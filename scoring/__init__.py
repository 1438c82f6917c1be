"""The mathematics: prices, value of information, baselines and statistics. Internal."""
