-- A row for each market and hour.
-- * hour, price, volume: The Yes price at the start of the hour, and the cash traded in it.
-- * source: `stream`, `backfill`, `carried`, `blind` or `tape`.
CREATE VIEW prices AS
SELECT b.market_id,
    strftime('%Y-%m-%dT%H:%M:%SZ', b.hour, 'unixepoch') AS hour,
    coalesce(b.price, (
        SELECT earlier.price FROM bars earlier
        WHERE earlier.market_id = b.market_id AND earlier.hour < b.hour
            AND earlier.price IS NOT NULL
        ORDER BY earlier.hour DESC LIMIT 1
    )) AS price,
    b.volume,
    b.source
FROM bars b;

-- A row for each followed market, at most 5 seconds behind the stream.
-- * price, observed_at
CREATE VIEW quotes AS
SELECT market_id, price, strftime('%Y-%m-%dT%H:%M:%SZ', observed_at, 'unixepoch') AS observed_at
FROM latest_quotes;

-- A row for each version of a story.
-- * url, source, title, summary
-- * published_at, seen_at: The time that its publisher claims, and the time at which cruxd saw it.
-- * origin, revises: `feed`, `search` or `page`, and the id of the story's first version.
CREATE VIEW news AS
SELECT url, source, title, summary,
    strftime('%Y-%m-%dT%H:%M:%SZ', published_at, 'unixepoch') AS published_at,
    strftime('%Y-%m-%dT%H:%M:%SZ', seen_at, 'unixepoch') AS seen_at,
    id AS article_id, origin, revises
FROM articles;

-- A row for each change in a market's result at the daily draw.
-- * question, since
-- * result: Whether it was drawn, or which rule it failed.
CREATE VIEW market_choices AS
SELECT r.market_id, k.question, date(r.day, 'unixepoch') AS since, r.result
FROM draw_results r
JOIN markets k ON k.id = r.market_id;
