CREATE VIEW ranked_windows AS
SELECT w.id AS window_id, w.market_id, w.event_id, w.end AS end_unix,
    iif(w.alternatives = '[]', 'binary', 'categorical') AS kind,
    b.random_kl, b.oracle_kl, b.deadline_kl
FROM windows w
JOIN baselines b ON b.window_id = w.id
-- As in the paper, a window with no candidate hour has no baseline and is left out. The plus keeps
-- SQLite off the index on status, which most windows share.
WHERE +w.status = 'final' AND b.hours > 0;

CREATE VIEW ranked_cruxes AS
SELECT c.board, m.name AS model, w.window_id, w.market_id, w.event_id, w.end_unix,
    c.id AS crux_id, c.status,
    coalesce(s.kl, iif(c.status = 'missed', NULL, 0.0)) AS kl,
    c.flags != '[]' OR s.early_prior IS 1 AS flagged,
    s.pivot AS pivot_unix, s.prior, s.posterior,
    v.resolution, v.resolved_at AS resolved_unix, v.failure,
    w.random_kl, w.oracle_kl, w.deadline_kl
FROM ranked_windows w
CROSS JOIN cruxes c ON c.window_id = w.window_id
JOIN models m ON m.id = c.model_id
LEFT JOIN scores s ON s.crux_id = c.id
LEFT JOIN verdicts v ON v.id = c.verdict_id;
