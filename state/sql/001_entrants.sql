-- The cruxes whose request has reached an outside entrant, whose silence then counts 0.
CREATE TABLE deliveries (
    crux_id INTEGER PRIMARY KEY REFERENCES cruxes,
    awaited INTEGER NOT NULL  -- a request is out, or our own stop cut the last one short
) STRICT;
