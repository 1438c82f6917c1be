-- The calls that workers are making, so that a reply finds its call even after a restart.
CREATE TABLE leases (
    attempt TEXT PRIMARY KEY,
    call_id INTEGER NOT NULL REFERENCES calls ON DELETE CASCADE,
    worker TEXT NOT NULL,
    errand TEXT NOT NULL,  -- JSON
    abandoned INTEGER NOT NULL DEFAULT 0,  -- its worker fell silent, but may yet reply
    superseded INTEGER NOT NULL DEFAULT 0  -- another attempt at the same turn has replied
) STRICT;

-- Which collector saw which recent hour. Only its own word can take an hour back.
CREATE TABLE sightings (
    hour INTEGER NOT NULL,
    market_id TEXT NOT NULL,
    collector TEXT NOT NULL,
    price REAL,
    volume REAL NOT NULL,
    source TEXT NOT NULL,
    PRIMARY KEY (hour, market_id, collector)
) STRICT, WITHOUT ROWID;
