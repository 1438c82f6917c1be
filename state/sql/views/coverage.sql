-- A row for each hole in a source's news.
-- * since
-- * source: The source, or null for all of them.
-- * until: The end, or null while it lasts.
-- * cause: `failing`, `frozen`, `empty`, `removed`, `unread` or `lost`.
CREATE VIEW news_holes AS
SELECT s.name AS source,
    strftime('%Y-%m-%dT%H:%M:%SZ', h.since, 'unixepoch') AS since,
    strftime('%Y-%m-%dT%H:%M:%SZ', h.until, 'unixepoch') AS until,
    h.cause
FROM holes h
LEFT JOIN news_sources s ON s.id = h.source_id;

-- A row for each period in which holes bear on a crux.
-- * since, until
-- * sources: The missing sources, as JSON.
-- * searches: How many outside searches reached into it.
CREATE VIEW news_gaps AS
SELECT c.window_id, g.crux_id,
    strftime('%Y-%m-%dT%H:%M:%SZ', g.since, 'unixepoch') AS since,
    strftime('%Y-%m-%dT%H:%M:%SZ', g.until, 'unixepoch') AS until,
    g.sources,
    (SELECT count(*) FROM gap_searches s
        WHERE s.crux_id = g.crux_id AND s.since < g.until AND s.until > g.since) AS searches
FROM gaps g
JOIN cruxes c ON c.id = g.crux_id;
