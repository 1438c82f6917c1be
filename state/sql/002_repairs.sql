-- What had to be done to read a reply. One that was read as it stood has no row.
CREATE TABLE repairs (
    call_id INTEGER PRIMARY KEY REFERENCES calls,
    repair TEXT NOT NULL
) STRICT;
