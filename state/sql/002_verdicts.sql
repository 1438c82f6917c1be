-- What shows that nothing had happened by a verdict's deadline. It has a table and a ledger kind
-- of its own, since the digest of a verdict cannot change.
CREATE TABLE verdict_bases (
    id INTEGER PRIMARY KEY REFERENCES verdicts,
    basis TEXT NOT NULL CHECK (basis IN ('report', 'page', 'search'))
) STRICT;
