"""What the loops share: the models, the budget and the news archive."""
