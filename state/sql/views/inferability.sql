-- A row for each question, with its latest result.
-- * kind, file_id: `market`, `crux` or `file`, and its id in that file.
-- * question, description, outcome, resolved_at
-- * news_from, cutoff: The archive's first article in reach, and the time after which news is left
--   out.
-- * status, level, max_cil: How the assessment stands, `L1` or `L2` if it has a level, and its best
--   article's CIL.
-- * found, irrelevant, gave_answer, articles: How many articles were found, dropped for each
--   reason, and kept.
-- * failures: How many replies were unusable.
-- * brier_top_cil, brier_no_news: The Brier scores, from 0 to 1, of forecasts from the best
--   articles and from none.
-- * assessed_at
-- * method: The settings, as JSON.
CREATE VIEW inferability AS
SELECT kind, market_id, crux_id, file_id, question, outcome, resolved_at, cutoff, status,
    iif(status IN ('L1', 'L2'), status, NULL) AS level,
    (SELECT max(cil) FROM assessed_articles WHERE result_id = current_id) AS max_cil,
    iif(current_id, (SELECT count(*) FROM assessed_articles WHERE result_id = current_id), NULL)
        AS articles,
    found, irrelevant, gave_answer,
    (SELECT count(*) FROM assessment_failures WHERE result_id = last_id) AS failures,
    (SELECT avg((top_cil - (outcome = 'Yes')) * (top_cil - (outcome = 'Yes')))
        FROM assessment_forecasts WHERE result_id = current_id AND no_news IS NOT NULL)
        AS brier_top_cil,
    (SELECT avg((no_news - (outcome = 'Yes')) * (no_news - (outcome = 'Yes')))
        FROM assessment_forecasts WHERE result_id = current_id AND top_cil IS NOT NULL)
        AS brier_no_news,
    news_from, assessed_at, model, method, description, assessment_id
FROM (
    SELECT *, iif(status = 'stale', NULL, last_id) AS current_id FROM (
        SELECT a.kind,
            coalesce(k.id, w.market_id) AS market_id,
            a.crux_id,
            iif(a.kind = 'file', nullif(a.subject, ''), NULL) AS file_id,
            a.question,
            a.outcome,
            strftime('%Y-%m-%dT%H:%M:%SZ', a.resolved_at, 'unixepoch') AS resolved_at,
            strftime('%Y-%m-%dT%H:%M:%SZ', a.cutoff, 'unixepoch') AS cutoff,
            CASE
                WHEN r.id IS NULL THEN iif(a.state = 'stopped', 'stopped', 'waiting')
                WHEN a.kind = 'file' OR (
                    a.outcome IS coalesce(k.outcome, iif(c.status = 'resolved', v.resolution, NULL))
                    AND a.resolved_at / 86400 IS coalesce(k.closed_at, v.resolved_at) / 86400
                ) THEN r.status
                ELSE 'stale'
            END AS status,
            r.found,
            r.irrelevant,
            r.gave_answer,
            strftime('%Y-%m-%dT%H:%M:%SZ', r.news_from, 'unixepoch') AS news_from,
            strftime('%Y-%m-%dT%H:%M:%SZ', r.at, 'unixepoch') AS assessed_at,
            json_extract(a.method, '$.model') AS model,
            a.method,
            a.description,
            a.id AS assessment_id,
            r.id AS last_id
        FROM assessments a
        LEFT JOIN assessment_results r ON r.assessment_id = a.id
        LEFT JOIN markets k ON a.kind = 'market' AND k.id = a.subject
        LEFT JOIN cruxes c ON c.id = a.crux_id
        LEFT JOIN verdicts v ON v.id = c.verdict_id
        LEFT JOIN windows w ON w.id = c.window_id
        WHERE a.id = (
            SELECT b.id FROM assessments b
            LEFT JOIN assessment_results s ON s.assessment_id = b.id
            WHERE b.kind = a.kind AND b.subject = a.subject
                AND (b.kind != 'file' OR b.question = a.question)
            ORDER BY s.id DESC, b.id DESC LIMIT 1
        )
    )
)
ORDER BY assessment_id;

-- A row for each article that an assessment kept. See `inferability` too.
-- * url, source, title, summary, text, words, published_at, seen_at
-- * cil, relevance: Its causal intervened likelihood, and its rating.
-- * event, earlier_events, clustered_by: Its event, the earlier ones as JSON, and how those were
--   grouped.
-- * estimates: JSON from which the CIL follows: `joints`, `yes_if_happened` and `yes_if_not`. Their
--   scenarios run from "all happened" to "none did", and the last event changes fastest.
CREATE VIEW inferability_articles AS
SELECT i.assessment_id, i.kind, i.question, i.outcome, i.cutoff, i.level,
    a.cil, a.relevance, a.url, a.source,
    strftime('%Y-%m-%dT%H:%M:%SZ', a.published_at, 'unixepoch') AS published_at,
    strftime('%Y-%m-%dT%H:%M:%SZ', a.seen_at, 'unixepoch') AS seen_at,
    a.title, a.summary, a.text, a.words,
    a.excerpt AS event,
    a.background AS earlier_events,
    a.clustered_by, a.estimates
FROM inferability i
JOIN assessment_results r ON r.assessment_id = i.assessment_id
JOIN assessed_articles a ON a.result_id = r.id
WHERE i.status != 'stale'
ORDER BY i.assessment_id, a.position;

-- A row for each pair of forecasts. See `inferability` too.
-- * repeat, top_cil, no_news: The pair's number, and P(Yes) from the best articles and from none.
CREATE VIEW inferability_forecasts AS
SELECT i.assessment_id, i.outcome, i.level, f.position + 1 AS repeat, f.top_cil, f.no_news
FROM inferability i
JOIN assessment_results r ON r.assessment_id = i.assessment_id
JOIN assessment_forecasts f ON f.result_id = r.id
WHERE i.status != 'stale'
ORDER BY i.assessment_id, f.position;

-- A row for each unusable reply, of any result.
-- * step, url, error
CREATE VIEW inferability_failures AS
SELECT r.assessment_id, f.step, f.url, f.error
FROM assessment_failures f
JOIN assessment_results r ON r.id = f.result_id
ORDER BY r.assessment_id, f.position;

-- Plain means for each board, level and model, over final windows. Split by the crux's level, it
-- leaves out cruxes that did not resolve, so it is no ranking. See `scoreboard` too.
-- * level_of, level: Whether the level is the `market`'s or the `crux`'s, and that level.
CREATE VIEW scoreboard_by_inferability AS
SELECT board, level_of, level, model,
    count(*) AS n,
    avg(kl) AS voi_kl,
    avg(random_kl) AS random_kl,
    avg(oracle_kl) AS oracle_kl
FROM (
    SELECT c.board, i.kind AS level_of, i.level, c.model, avg(c.kl) AS kl, c.random_kl, c.oracle_kl
    FROM inferability i
    JOIN ranked_cruxes c ON c.market_id = i.market_id
        AND iif(i.kind = 'crux', c.crux_id = i.crux_id, c.board != 'categorical')
    WHERE i.level IS NOT NULL AND c.status != 'missed'
    GROUP BY i.kind, i.level, c.model, c.window_id
)
GROUP BY board, level_of, level, model
ORDER BY board, level_of DESC, level, voi_kl DESC, model;
