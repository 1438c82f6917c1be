-- The passage that matched, for an article whose headline may say nothing. Emptied once screened.
ALTER TABLE leads ADD COLUMN excerpt TEXT NOT NULL DEFAULT '';

-- Spares a restart from embedding every open crux again. Any row can be deleted at any time.
CREATE TABLE crux_vectors (
    crux_id INTEGER PRIMARY KEY REFERENCES cruxes ON DELETE CASCADE,
    digest TEXT NOT NULL,  -- of the embedding model's files and of the words that were embedded
    vector BLOB NOT NULL  -- little-endian 32-bit floats
) STRICT;
