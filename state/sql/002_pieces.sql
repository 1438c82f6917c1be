-- Text of requests and responses, stored once however many calls repeat it.
CREATE TABLE pieces (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    hash INTEGER NOT NULL,
    text TEXT NOT NULL
) STRICT;
CREATE INDEX pieces_by_hash ON pieces (hash);

-- JSON: runs of pieces, each as 10,000 times its first id, plus how many more follow. A body is its
-- own column, which is empty if it has pieces, and then these. Those of format 1 stay whole.
ALTER TABLE call_bodies ADD COLUMN request_pieces TEXT;
ALTER TABLE call_bodies ADD COLUMN response_pieces TEXT;
