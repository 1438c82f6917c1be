"""Plain values that every folder may use. Nothing here touches the database."""
