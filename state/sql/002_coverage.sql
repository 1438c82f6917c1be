-- What each source of news covered, and what that means for each crux.

CREATE TABLE news_sources (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,  -- a feed's key, or 'mqtt'
    record TEXT NOT NULL
) STRICT;

CREATE TABLE carried (
    article_id INTEGER NOT NULL REFERENCES articles ON DELETE CASCADE,
    source_id INTEGER NOT NULL REFERENCES news_sources,
    PRIMARY KEY (article_id, source_id)
) STRICT, WITHOUT ROWID;

-- A period in which a source may have carried items that we never saw.
CREATE TABLE holes (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    source_id INTEGER REFERENCES news_sources,  -- null for every source
    since INTEGER NOT NULL,
    until INTEGER CHECK (until > since),  -- null while it is open
    cause TEXT NOT NULL,
    noted_at INTEGER NOT NULL
) STRICT;
CREATE INDEX holes_by_source ON holes (source_id, since);

-- A period of a crux's life in which holes bear on it.
CREATE TABLE gaps (
    crux_id INTEGER NOT NULL REFERENCES cruxes,
    since INTEGER NOT NULL,
    until INTEGER NOT NULL,
    sources TEXT NOT NULL,  -- JSON: their names
    PRIMARY KEY (crux_id, since)
) STRICT, WITHOUT ROWID;

-- A crux's gaps take account of every hole up to this one.
CREATE TABLE gap_reviews (
    crux_id INTEGER PRIMARY KEY REFERENCES cruxes,
    last_hole INTEGER NOT NULL
) STRICT;

CREATE TABLE gap_searches (
    crux_id INTEGER NOT NULL REFERENCES cruxes,
    since INTEGER NOT NULL,
    until INTEGER NOT NULL,
    at INTEGER NOT NULL,
    found TEXT NOT NULL  -- JSON: the ids of the articles, best first
) STRICT;
CREATE INDEX gap_searches_by_crux ON gap_searches (crux_id);

-- Why a closing run's verdict could not stand, so that it is not paid for again in vain.
CREATE TABLE closing_waits (
    crux_id INTEGER PRIMARY KEY REFERENCES cruxes,
    cause TEXT NOT NULL CHECK (cause IN ('gap', 'search')),
    event_at INTEGER,  -- of the event that it cited; null if it rested on silence
    at INTEGER NOT NULL
) STRICT;

-- Format 1 kept the cause only as the wording of an error.
INSERT INTO closing_waits (crux_id, cause, at)
SELECT c.id, iif(s.error LIKE 'every outside search failed%', 'search', 'gap'), s.tried_at
FROM schedule s JOIN cruxes c ON c.id = CAST(substr(s.job, 5) AS INTEGER)
WHERE s.job GLOB 'gap:*' AND s.error IS NOT NULL;

-- Polls made while the clock was in doubt, which wait for a true time.
CREATE TABLE held_polls (
    id INTEGER PRIMARY KEY,
    result BLOB NOT NULL  -- compressed JSON
) STRICT;
