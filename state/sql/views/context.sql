-- A row for each market, as it was last seen.
-- * question, description, planned_end, volume_total
-- * closed_at, outcome
CREATE VIEW market_catalogue AS
SELECT id AS market_id,
    question,
    json_extract(record, '$.description') AS description,
    json_extract(record, '$.event_id') AS event_id,
    strftime('%Y-%m-%dT%H:%M:%SZ', json_extract(record, '$.end'), 'unixepoch') AS planned_end,
    json_extract(record, '$.volume_total') AS volume_total,
    strftime('%Y-%m-%dT%H:%M:%SZ', closed_at, 'unixepoch') AS closed_at,
    outcome
FROM markets;

-- A row for each tag of a market.
-- * tag
CREATE VIEW market_tags AS
SELECT DISTINCT k.id AS market_id, t.value AS tag
FROM markets k, json_each(k.record, '$.tags') t;

-- A row for each change in a model's roles.
-- * registered_at, template_digest
-- * roles: Its roles with commas, or null once it is retired.
CREATE VIEW model_registrations AS
SELECT m.name AS model,
    strftime('%Y-%m-%dT%H:%M:%SZ', r.at, 'unixepoch') AS registered_at,
    nullif(replace(trim(r.roles, '[]'), '"', ''), '') AS roles,
    r.template AS template_digest
FROM registrations r
JOIN models m ON m.id = r.model_id
ORDER BY r.id;

-- A row for each article in a brief. See `news` too.
-- * position
CREATE VIEW window_briefs AS
SELECT b.window_id, b.position, b.article_id, a.url, a.source, a.title, a.summary,
    strftime('%Y-%m-%dT%H:%M:%SZ', a.published_at, 'unixepoch') AS published_at,
    strftime('%Y-%m-%dT%H:%M:%SZ', a.seen_at, 'unixepoch') AS seen_at
FROM briefs b
JOIN articles a ON a.id = b.article_id
ORDER BY b.window_id, b.position;

-- A row for each article that a verdict cites. See `news` too.
-- * verdict_id
-- * in_force: 1 if the verdict stands.
-- * position, quote
CREATE VIEW verdict_citations AS
SELECT v.crux_id, q.verdict_id, v.id = c.verdict_id AS in_force, q.position, q.article_id,
    a.url, a.source, a.title, q.quote
FROM citations q
JOIN verdicts v ON v.id = q.verdict_id
JOIN cruxes c ON c.id = v.crux_id
JOIN articles a ON a.id = q.article_id
ORDER BY q.verdict_id, q.position;

-- A row for each sealed crux.
-- * question, background, rationale
CREATE VIEW crux_rationales AS
SELECT c.id AS crux_id, c.window_id, m.name AS model, c.question, c.background, c.rationale
FROM cruxes c
JOIN models m ON m.id = c.model_id
WHERE c.sealed_at IS NOT NULL;
