-- A search is the only call with no template.
CREATE INDEX answered_searches ON calls (crux_id, purpose, started_at)
WHERE template IS NULL AND error IS NULL AND finished_at IS NOT NULL;

-- What a tape says of the search behind a verdict that it recorded.
CREATE TABLE recorded_evidence (
    id INTEGER PRIMARY KEY REFERENCES verdicts,
    feeds_only INTEGER NOT NULL
) STRICT;

ALTER TABLE standings ADD COLUMN voi_share REAL;
ALTER TABLE standings ADD COLUMN settled_share REAL;
ALTER TABLE standings ADD COLUMN feeds_only INTEGER NOT NULL DEFAULT 0;
ALTER TABLE standings ADD COLUMN searched INTEGER NOT NULL DEFAULT 0;

-- Gives format 1's standings what results/standings.py would, with shares in units of 2**-40.
UPDATE standings SET
    voi_share = 1.0 * f.share / (1 << 40) / n,
    settled_share = 1.0 * resolved / n,
    feeds_only = f.judged - f.searched,
    searched = f.searched,
    sums = json_set(sums, '$.cruxes', n, '$.share', f.share,
        '$.feeds_only', f.judged - f.searched, '$.searched', f.searched)
FROM (
    SELECT board, model, sum(share) AS share, sum(judged) AS judged,
        sum(judged AND searched) AS searched
    FROM (
        SELECT c.board, m.name AS model,
            CAST(min(coalesce(s.kl, 0) / max(b.oracle_kl, 1e-4), 1) * (1 << 40) AS INTEGER) AS share,
            EXISTS (SELECT 1 FROM verdicts WHERE crux_id = c.id
                AND stage IN ('interim', 'closing', 're-resolve')) AS judged,
            EXISTS (SELECT 1 FROM calls WHERE crux_id = c.id
                AND template IS NULL AND error IS NULL AND finished_at IS NOT NULL
                AND (purpose IN ('search', 'resolve', 'close') OR purpose = 're-resolve'
                    AND started_at <= (SELECT max(made_at) FROM verdicts
                        WHERE crux_id = c.id AND stage = 're-resolve'))) AS searched
        FROM cruxes c
        JOIN windows w ON w.id = c.window_id
        JOIN baselines b ON b.window_id = w.id
        JOIN models m ON m.id = c.model_id
        LEFT JOIN scores s ON s.crux_id = c.id
        WHERE w.status = 'final' AND b.hours > 0 AND c.status != 'missed'
    )
    GROUP BY board, model
) f
WHERE f.board = standings.board AND f.model = standings.model;
