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

CREATE VIEW quotes AS
SELECT market_id, price, strftime('%Y-%m-%dT%H:%M:%SZ', observed_at, 'unixepoch') AS observed_at
FROM latest_quotes;

CREATE VIEW news AS
SELECT url, source, title, summary,
    strftime('%Y-%m-%dT%H:%M:%SZ', published_at, 'unixepoch') AS published_at,
    strftime('%Y-%m-%dT%H:%M:%SZ', seen_at, 'unixepoch') AS seen_at,
    id AS article_id, origin, revises
FROM articles;

CREATE VIEW market_choices AS
SELECT r.market_id, k.question, date(r.day, 'unixepoch') AS since, r.result
FROM draw_results r
JOIN markets k ON k.id = r.market_id;
