"""The `cruxd` command. Internal."""
