-- Which markets Gamma lists, kept apart so that a sweep need not rewrite those that are unchanged.
CREATE TABLE listings (
    market_id TEXT PRIMARY KEY,
    last_listed_at INTEGER  -- null until a whole sweep lacks the market
) STRICT, WITHOUT ROWID;
