-- A row for each request to a model or a search service.
-- * purpose, started_at
-- * template, template_digest: The prompt's template, which is null for a search.
-- * served_model, searched_web: The model id that the provider gave, and 1 if the reply shows signs
--   of a web search.
-- * input_tokens, output_tokens
-- * dollars: The cost, or null if a price is unknown.
-- * request, response, error
-- * repair: What was done to read the reply.
CREATE VIEW model_calls AS
SELECT c.id AS call_id,
    c.name AS model,
    c.purpose,
    c.window_id,
    c.crux_id,
    t.name AS template,
    c.template AS template_digest,
    strftime('%Y-%m-%dT%H:%M:%SZ', c.started_at, 'unixepoch') AS started_at,
    c.served_model,
    c.searched_web,
    c.input_tokens,
    c.output_tokens,
    c.dollars,
    c.error,
    b.request || coalesce((SELECT group_concat(text, '') FROM (
        SELECT p.text FROM json_each(b.request_pieces) r
        CROSS JOIN pieces p ON p.id BETWEEN r.value / 10000 AND r.value / 10000 + r.value % 10000
        ORDER BY r.key, p.id)), '') AS request,
    b.response || coalesce((SELECT group_concat(text, '') FROM (
        SELECT p.text FROM json_each(b.response_pieces) r
        CROSS JOIN pieces p ON p.id BETWEEN r.value / 10000 AND r.value / 10000 + r.value % 10000
        ORDER BY r.key, p.id)), '') AS response,
    (SELECT repair FROM repairs WHERE call_id = c.id) AS repair
FROM calls c
LEFT JOIN templates t ON t.digest = c.template
LEFT JOIN call_bodies b ON b.call_id = c.id;

-- A row for each crux and purpose. A call for a whole window is split evenly among its usable
-- cruxes, and entrants' cruxes take no part of a shared screening. See `model_calls` too.
-- * calls: The crux's calls, with its parts of shared ones.
CREATE VIEW crux_costs AS
SELECT crux_id, window_id, purpose,
    sum(share) AS calls,
    sum(share * input_tokens) AS input_tokens,
    sum(share * output_tokens) AS output_tokens,
    iif(count(dollars) = count(*), sum(share * dollars), NULL) AS dollars
FROM (
    SELECT crux_id, window_id, purpose, 1.0 AS share, input_tokens, output_tokens, dollars
    FROM calls WHERE crux_id IS NOT NULL
    UNION ALL
    SELECT x.id, c.window_id, c.purpose, 1.0 / count(*) OVER (PARTITION BY c.id),
        c.input_tokens, c.output_tokens, c.dollars
    FROM calls c JOIN cruxes x ON x.window_id = c.window_id
    WHERE c.crux_id IS NULL AND c.purpose IN ('screen', 'verify')
        AND x.sealed_at <= c.started_at AND x.fault IS NULL
        AND (c.purpose = 'verify' OR x.board != 'open')
)
GROUP BY crux_id, purpose;

-- A row for each registered model.
-- * provider, max_tokens, reasoning, temperature, stream, extra_body
-- * provider_model: The setting `model`.
CREATE VIEW model_settings AS
SELECT m.name AS model,
    m.provider,
    m.model AS provider_model,
    m.max_tokens,
    m.reasoning,
    json_extract(o.options, '$.temperature') AS temperature,
    coalesce(json_extract(o.options, '$.stream'), 0) AS stream,
    json_extract(o.options, '$.extra_body') AS extra_body
FROM models m
LEFT JOIN model_options o ON o.id = m.id;

-- One row that says what this file is.
-- * mode: `live`, `demo`, `replay` or `backtest`.
-- * as_of, ledger_head: The latest time that the file knows, and the ledger's last hash.
CREATE VIEW provenance AS
SELECT (SELECT value FROM meta WHERE key = 'mode') AS mode,
    strftime('%Y-%m-%dT%H:%M:%SZ', (SELECT value FROM meta WHERE key = 'clock'), 'unixepoch') AS as_of,
    (SELECT hash FROM ledger ORDER BY position DESC LIMIT 1) AS ledger_head;
