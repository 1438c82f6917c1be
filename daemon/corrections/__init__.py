"""An operator's corrections: overriding a verdict, and resolving again."""
