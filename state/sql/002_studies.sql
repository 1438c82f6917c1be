-- A study's seal, each amendment, and its end. The last row of a name is in force.
CREATE TABLE study_records (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    event TEXT NOT NULL CHECK (event IN ('sealed', 'amended', 'ended')),
    terms TEXT NOT NULL,  -- JSON: the [study] table
    conditions TEXT NOT NULL,  -- JSON: the other settings that bear on its results
    changes TEXT NOT NULL,  -- JSON: each setting that differs from the row before, as [old, new]
    seen TEXT NOT NULL CHECK (seen IN ('nothing', 'provisional', 'final', 'tests')),
    final_windows INTEGER NOT NULL,
    spent_dollars REAL NOT NULL,
    at INTEGER NOT NULL
) STRICT;
