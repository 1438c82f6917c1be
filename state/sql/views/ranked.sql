-- A row for each window that the boards count: one that is final and has a candidate hour.
-- * kind: `binary` or `categorical`.
CREATE VIEW ranked_windows AS
SELECT w.id AS window_id, w.market_id, w.event_id, w.end AS end_unix,
    iif(w.alternatives = '[]', 'binary', 'categorical') AS kind,
    b.random_kl, b.oracle_kl, b.deadline_kl
FROM windows w
JOIN baselines b ON b.window_id = w.id
-- As in the paper, a window with no candidate hour has no baseline and is left out. The plus keeps
-- SQLite off the index on status, which most windows share.
WHERE +w.status = 'final' AND b.hours > 0;

-- A search is the only call with no template. Resolving again counts only if it came into force.

-- A row for each crux. See `crux_scores` too.
CREATE VIEW crux_evidence AS
SELECT c.id AS crux_id,
    CASE WHEN EXISTS (SELECT 1 FROM verdicts WHERE crux_id = c.id
        AND stage IN ('interim', 'closing', 're-resolve'))
    THEN NOT EXISTS (SELECT 1 FROM calls WHERE crux_id = c.id
        AND template IS NULL AND error IS NULL AND finished_at IS NOT NULL
        AND (+purpose IN ('search', 'resolve', 'close') OR +purpose = 're-resolve'
            AND started_at <= (SELECT max(made_at) FROM verdicts
                WHERE crux_id = c.id AND stage = 're-resolve')))
    ELSE (SELECT feeds_only FROM verdicts JOIN recorded_evidence USING (id) WHERE crux_id = c.id)
    END AS feeds_only
FROM cruxes c;

-- A row for each crux of a ranked window. The boards are made from it. See `crux_scores` too.
-- * kl, share: The score that counts, in bits and as a share of the oracle. It is 0 for a crux that
--   has none, and null for a missed one.
-- * flagged: 1 if the crux has any flag.
-- * pivot_unix, resolved_unix
CREATE VIEW ranked_cruxes AS
SELECT c.board, m.name AS model, w.window_id, w.market_id, w.event_id, w.end_unix,
    c.id AS crux_id, c.status,
    coalesce(s.kl, iif(c.status = 'missed', NULL, 0.0)) AS kl,
    c.flags != '[]' OR s.early_prior IS 1 AS flagged,
    s.pivot AS pivot_unix, s.prior, s.posterior,
    v.resolution, v.resolved_at AS resolved_unix, v.failure,
    w.random_kl, w.oracle_kl, w.deadline_kl,
    min(coalesce(s.kl, iif(c.status = 'missed', NULL, 0.0)) / max(w.oracle_kl, 1e-4), 1.0) AS share,
    (SELECT feeds_only FROM crux_evidence WHERE crux_id = c.id) AS feeds_only,
    c.sample
FROM ranked_windows w
CROSS JOIN cruxes c ON c.window_id = w.window_id
JOIN models m ON m.id = c.model_id
LEFT JOIN scores s ON s.crux_id = c.id
LEFT JOIN verdicts v ON v.id = c.verdict_id;

-- A row for each model in each ranked window.
-- * samples, kl, share: How many cruxes it gave there, and their mean scores.
CREATE VIEW ranked_scores AS
SELECT board, model, window_id, market_id, event_id, end_unix,
    count(*) AS samples, avg(kl) AS kl, avg(share) AS share, random_kl, oracle_kl, deadline_kl
FROM ranked_cruxes
WHERE status != 'missed'
GROUP BY board, window_id, model;
