-- A row for each model on the paper's `closed` board, over final windows. It is the paper's Table
-- 1.
-- * n: The model's windows, less those that it missed.
-- * voi_kl, voi_share: Its mean score, in bits and as a share of the oracle.
-- * ci_low, ci_high, p_value: The paper's 95% t-interval, and its one-sided paired t-test against
--   `random_kl`. Both are overconfident, and are null under two windows or with no variance.
-- * resolved, missed, cruxes: How many of its cruxes resolved, were missed, and were not missed.
--   With samples they can exceed `n`.
-- * voi_kl_audited: The mean with flagged cruxes counted as 0.
-- * no_coverage: Its cruxes that scored 0 because our news never covered their subject.
-- * settled_share, paper_settled_low, paper_settled_high: The share of `cruxes` that resolved, and
--   the range of that share in the paper.
-- * feeds_only, searched: How many the resolver judged without an outside search, and with one.
CREATE VIEW scoreboard AS
SELECT model, n, voi_kl, ci_low, ci_high, p_value, random_kl, oracle_kl, resolved, missed,
    voi_kl_audited, no_coverage, voi_share, settled_share, paper_settled_low, paper_settled_high,
    feeds_only, searched, cruxes
FROM boards
WHERE board = 'closed'
ORDER BY voi_kl DESC, model;

-- A row for each model, over all windows that are not void. Open cruxes count 0, so it is no
-- ranking.
-- * n, open, voi_so_far: The model's windows, its open cruxes and its mean score so far.
-- * settled_share, feeds_only: As in `scoreboard`, over the cruxes that are decided.
CREATE VIEW scoreboard_live AS
SELECT model, n, open, voi_so_far, settled_share, feeds_only
FROM boards_live
WHERE board = 'closed'
ORDER BY voi_so_far DESC, model;

-- The rows of every board. See `scoreboard` too.
CREATE VIEW boards AS
SELECT board, model, n, voi_kl, ci_low, ci_high, p_value, random_kl, oracle_kl, resolved, missed,
    voi_kl_audited, no_coverage, voi_share, settled_share,
    0.86 AS paper_settled_low, 0.95 AS paper_settled_high, feeds_only, searched,
    coalesce(json_extract(sums, '$.cruxes'), 0) AS cruxes
FROM standings
ORDER BY board, voi_kl DESC, model;

-- The provisional rows of every board. See `scoreboard_live` too.
CREATE VIEW boards_live AS
SELECT board, model,
    sum(n) AS n,
    sum(open) AS open,
    total(kl) / sum(n) AS voi_so_far,
    total(resolved) / sum(cruxes - open) AS settled_share,
    sum(feeds_only) AS feeds_only
FROM (
    -- Ranked windows are added up already, and are most of the file.
    SELECT board, model, n, 0 AS open, n * voi_kl AS kl, resolved, cruxes, feeds_only FROM boards
    UNION ALL
    SELECT c.board, m.name, max(c.status != 'missed'), sum(c.status IN ('asking', 'open')),
        total(s.kl) / sum(c.status != 'missed'), sum(c.status = 'resolved'),
        sum(c.status != 'missed'),
        count(*) FILTER (WHERE w.status != 'final'
            AND (SELECT feeds_only FROM crux_evidence WHERE crux_id = c.id))
    FROM windows w
    CROSS JOIN cruxes c ON c.window_id = w.id
    JOIN models m ON m.id = c.model_id
    LEFT JOIN scores s ON s.crux_id = c.id
    WHERE w.status != 'void' AND w.id NOT IN (SELECT window_id FROM ranked_windows)
    GROUP BY w.id, c.model_id
)
GROUP BY board, model
ORDER BY board, voi_so_far DESC, model;

-- A row for each window, model and sample.
-- * question, resolution_criteria, deadline, sealed_at
-- * status: `asking`, `open`, `resolved`, `unresolvable`, `invalid` or `missed`.
-- * resolution, resolved_at, resolver: `Yes`, `No` or null, when that became public, and the model
--   or person that ruled.
-- * rule: `yes_event`, `yes_state`, `yes_deadline`, `no_deadline` or `no_irreversible`.
-- * basis: What a verdict at the deadline rests on: `report`, `page` or `search`. An operator's
--   verdict has none, nor has one from format 1.
-- * reason, failure: The verdict's reason or why the crux is invalid, and why it is unresolvable.
-- * pivot
-- * prior, posterior: A categorical window has none.
-- * kl: The score, or null for an undecided or missed crux.
-- * flags: Null, or any of `restates_market`, `asks_price` and `early_prior`, with commas.
-- * repair: What was done to read the reply, if anything.
-- * feeds_only: 1 if the resolver judged it with no outside search answered, and 0 if one was.
--   Otherwise it is null, unless a tape says.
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

-- A row for each window.
-- * question, kind: The market's question as frozen, and `binary` or `categorical`.
-- * window_end, status, void_reason
-- * hours, oracle_pivot: How many candidate hours it has, and the best one.
-- * market_outcome: `Yes`, `No`, `split` or null. In a categorical window it is that of `market_id`
--   alone.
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

-- A row for each verdict, superseded ones included. See `crux_scores` too.
-- * made_at, author
-- * in_force: 1 if the verdict stands.
-- * stage: `interim`, `closing`, `verifier`, `recorded`, `override` or `re-resolve`.
-- * precision: How its time is known: `stated`, `convention`, `date_only` or `deadline`.
-- * event_group: Shared by a window's cruxes that one event settled.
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
