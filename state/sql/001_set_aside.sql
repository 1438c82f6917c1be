CREATE TABLE unusable_messages (
    id INTEGER PRIMARY KEY,
    at INTEGER NOT NULL,
    origin TEXT NOT NULL,
    reason TEXT NOT NULL,
    size INTEGER NOT NULL,
    beginning TEXT NOT NULL
) STRICT;
