-- A row for each address that was tried as a page.
-- * url, target, named: The address, where it redirects, and 1 if a crux led there.
-- * versions, error
-- * tried_at, read_at: The last try, and the last success.
CREATE VIEW page_readings AS
SELECT url, nullif(state ->> 'target', '') AS target,
    EXISTS (SELECT 1 FROM named_pages n WHERE n.url = state ->> 'target') AS named,
    (SELECT count(*) FROM articles a WHERE a.url = state ->> 'target' AND a.origin = 'page')
        AS versions,
    strftime('%Y-%m-%dT%H:%M:%SZ', state ->> 'tried_at', 'unixepoch') AS tried_at,
    strftime('%Y-%m-%dT%H:%M:%SZ', state ->> 'read_at', 'unixepoch') AS read_at,
    nullif(state ->> 'error', '') AS error
FROM pages;

-- A row for each version of a page. Its `url` is a reading's `target`. See `news` too.
-- * text
CREATE VIEW page_versions AS
SELECT a.id AS article_id, a.url, a.title,
    strftime('%Y-%m-%dT%H:%M:%SZ', a.seen_at, 'unixepoch') AS seen_at,
    t.text
FROM articles a
JOIN article_texts t ON t.article_id = a.id
WHERE a.origin = 'page';
