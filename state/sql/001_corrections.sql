-- What came of each request in the inbox. It is stored with its effects, so none is applied twice.
CREATE TABLE requests (
    name TEXT PRIMARY KEY,
    reply TEXT,
    refusal TEXT CHECK ((refusal IS NULL) != (reply IS NULL)),
    at INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- Each use of `cruxd re-resolve`. At most one is unfinished.
CREATE TABLE reruns (
    id INTEGER PRIMARY KEY,
    resolver TEXT NOT NULL,
    since INTEGER NOT NULL,
    dry_run INTEGER NOT NULL,
    after_call INTEGER NOT NULL,  -- the last call before its own
    windows_left INTEGER NOT NULL,
    finished_at INTEGER,
    stopped_by TEXT
) STRICT;

-- What a resolver makes of a window's cruxes when asked again. It is kept as it is paid for, and
-- becomes verdicts only when whole.
CREATE TABLE opinions (
    window_id INTEGER NOT NULL REFERENCES windows,
    resolver TEXT NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (window_id, resolver)
) STRICT;
