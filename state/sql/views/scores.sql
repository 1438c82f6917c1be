CREATE VIEW scoreboard AS
SELECT model, n, voi_kl, ci_low, ci_high, p_value, random_kl, oracle_kl, resolved, missed,
    voi_kl_audited, no_coverage, voi_share, settled_share, paper_settled_low, paper_settled_high,
    feeds_only, searched, cruxes
FROM boards
WHERE board = 'closed'
ORDER BY voi_kl DESC, model;

CREATE VIEW scoreboard_live AS
SELECT model, n, open, voi_so_far, settled_share, feeds_only
FROM boards_live
WHERE board = 'closed'
ORDER BY voi_so_far DESC, model;

CREATE VIEW boards AS
SELECT board, model, n, voi_kl, ci_low, ci_high, p_value, random_kl, oracle_kl, resolved, missed,
    voi_kl_audited, no_coverage, voi_share, settled_share,
    0.86 AS paper_settled_low, 0.95 AS paper_settled_high, feeds_only, searched,
    coalesce(json_extract(sums, '$.cruxes'), 0) AS cruxes
FROM standings
ORDER BY board, voi_kl DESC, model;

CREATE VIEW boards_live AS
SELECT c.board,
    m.name AS model,
    sum(c.samples > 0) AS n,
    sum(c.open) AS open,
    avg(c.kl / c.samples) AS voi_so_far,
    total(c.resolved) / sum(c.samples - c.open) AS settled_share,
    -- Final windows are counted already, and are most of the file.
    coalesce((SELECT feeds_only FROM standings WHERE board = c.board AND model = m.name), 0)
        + sum(c.feeds_only) AS feeds_only
FROM (
    SELECT c.board, c.model_id,
        sum(c.status != 'missed') AS samples,
        sum(c.status IN ('asking', 'open')) AS open,
        sum(c.status = 'resolved') AS resolved,
        total(s.kl) AS kl,
        count(*) FILTER (WHERE w.status != 'final'
            AND (SELECT feeds_only FROM crux_evidence WHERE crux_id = c.id)) AS feeds_only
    FROM cruxes c
    JOIN windows w ON w.id = c.window_id
    LEFT JOIN scores s ON s.crux_id = c.id
    WHERE w.status != 'void'
    GROUP BY c.window_id, c.model_id
) c
JOIN models m ON m.id = c.model_id
GROUP BY c.board, m.name
ORDER BY c.board, voi_so_far DESC, model;

CREATE VIEW crux_scores AS
SELECT w.market_id,
    strftime('%Y-%m-%dT%H:%M:%SZ', w.start, 'unixepoch') AS window_start,
    w.status AS window_status,
    m.name AS model,
    c.question,
    c.status,
    strftime('%Y-%m-%dT%H:%M:%SZ', c.sealed_at, 'unixepoch') AS sealed_at,
    v.resolution,
    strftime('%Y-%m-%dT%H:%M:%SZ', v.resolved_at, 'unixepoch') AS resolved_at,
    s.prior,
    s.posterior,
    s.kl,
    strftime('%Y-%m-%dT%H:%M:%SZ', s.pivot, 'unixepoch') AS pivot,
    strftime('%Y-%m-%dT%H:%M:%SZ', c.deadline, 'unixepoch') AS deadline,
    nullif(trim(
        replace(trim(c.flags, '[]'), '"', '') || iif(s.early_prior, ',early_prior', ''), ','
    ), '') AS flags,
    v.failure,
    coalesce(
        c.fault, iif(c.status = 'invalid', 'its event came at or before the seal', v.reason)
    ) AS reason,
    (SELECT author FROM verdicts WHERE crux_id = c.id AND stage != 'verifier' ORDER BY id DESC)
        AS resolver,
    c.board,
    c.criteria AS resolution_criteria,
    c.id AS crux_id,
    w.id AS window_id,
    v.rule,
    (SELECT basis FROM verdict_bases WHERE id = v.id) AS basis,
    (SELECT repair FROM repairs WHERE call_id = c.call_id) AS repair,
    (SELECT feeds_only FROM crux_evidence WHERE crux_id = c.id) AS feeds_only,
    c.sample
FROM cruxes c
JOIN windows w ON w.id = c.window_id
JOIN models m ON m.id = c.model_id
LEFT JOIN verdicts v ON v.id = c.verdict_id
LEFT JOIN scores s ON s.crux_id = c.id;

CREATE VIEW window_scores AS
SELECT w.market_id,
    w.question,
    strftime('%Y-%m-%dT%H:%M:%SZ', w.start, 'unixepoch') AS window_start,
    strftime('%Y-%m-%dT%H:%M:%SZ', w.end, 'unixepoch') AS window_end,
    w.status,
    w.void_reason,
    b.hours,
    b.random_kl,
    b.oracle_kl,
    strftime('%Y-%m-%dT%H:%M:%SZ', b.oracle_pivot, 'unixepoch') AS oracle_pivot,
    b.deadline_kl,
    iif(w.alternatives = '[]', 'binary', 'categorical') AS kind,
    w.event_id,
    k.outcome AS market_outcome,
    w.id AS window_id
FROM windows w
JOIN markets k ON k.id = w.market_id
LEFT JOIN baselines b ON b.window_id = w.id;

CREATE VIEW verdict_history AS
SELECT v.crux_id,
    strftime('%Y-%m-%dT%H:%M:%SZ', v.made_at, 'unixepoch') AS made_at,
    v.stage,
    v.author,
    v.resolution,
    strftime('%Y-%m-%dT%H:%M:%SZ', v.resolved_at, 'unixepoch') AS resolved_at,
    v.rule,
    v.precision,
    v.event_group,
    v.failure,
    v.reason,
    v.id = c.verdict_id AS in_force,
    (SELECT basis FROM verdict_bases WHERE id = v.id) AS basis
FROM verdicts v
JOIN cruxes c ON c.id = v.crux_id
ORDER BY v.id;
