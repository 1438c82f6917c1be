-- Each use of `cruxd restore`, so that a researcher can tell where the record is not whole.
CREATE TABLE restores (
    id INTEGER PRIMARY KEY,
    backup_at INTEGER NOT NULL,
    at INTEGER NOT NULL,
    damaged_tables TEXT,  -- JSON; null if nothing of the damaged file could be read
    rechained_from INTEGER  -- the first position of the ledger that had to be chained again
) STRICT;
