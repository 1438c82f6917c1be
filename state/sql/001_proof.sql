-- An RFC 3161 authority's signed word that a head of the ledger existed by a time.
CREATE TABLE ledger_stamps (
    position INTEGER PRIMARY KEY REFERENCES ledger,
    authority TEXT NOT NULL,
    stamped_at INTEGER NOT NULL,  -- as the reply says
    reply BLOB NOT NULL  -- the TimeStampResp, byte for byte
) STRICT;
