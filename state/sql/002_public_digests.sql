-- An entry's digest may cover publishers' text, which a release cannot hold. So the chain also gets
-- a digest of the rest of each such entry.
CREATE TABLE public_digests (
    id INTEGER PRIMARY KEY,
    digests TEXT NOT NULL  -- JSON: each public digest, by its entry's digest
) STRICT;
