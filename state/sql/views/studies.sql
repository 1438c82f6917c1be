-- A row for each seal, amendment or end of a study.
-- * study, event, at
-- * terms, conditions, changes: Its terms, the settings that it ran under, and what was amended, as
--   JSON.
-- * seen, final_windows: Which results could be seen by then (`nothing`, `provisional`, `final` or
--   `tests`), and how many windows were final.
-- * ledger_position, ledger_hash
CREATE VIEW study_history AS
SELECT r.name AS study, r.event, strftime('%Y-%m-%dT%H:%M:%SZ', r.at, 'unixepoch') AS at,
    r.changes, r.seen, r.final_windows, r.terms, r.conditions,
    l.position AS ledger_position, l.hash AS ledger_hash
FROM study_records r
JOIN ledger l ON l.kind = 'study' AND l.subject = r.id;

-- A row for each window that the ledger shows to have opened during a study.
-- * study, status
CREATE VIEW study_windows AS
SELECT s.study, w.id AS window_id, w.status
FROM (
    SELECT study, min(ledger_position) AS sealed, max(ledger_position) AS latest,
        max(iif(event = 'ended', ledger_position, 0)) AS ended
    FROM study_history GROUP BY study
) s
CROSS JOIN windows w
CROSS JOIN ledger l ON l.kind = 'window' AND l.subject = w.id
WHERE l.position > s.sealed AND (s.ended < s.latest OR l.position < s.ended);

-- A row for each study.
-- * study, score, last_day, total_dollars
-- * sealed_at, ended_at, amendments
-- * opened, final, void, spent_dollars: Its windows, and what it spent up to its end.
CREATE VIEW study_progress AS
SELECT r.name AS study,
    json_extract(r.terms, '$.score') AS score,
    json_extract(r.terms, '$.last_day') AS last_day,
    strftime('%Y-%m-%dT%H:%M:%SZ', s.sealed_at, 'unixepoch') AS sealed_at,
    iif(r.event = 'ended', strftime('%Y-%m-%dT%H:%M:%SZ', r.at, 'unixepoch'), NULL) AS ended_at,
    s.amendments,
    count(w.window_id) AS opened,
    count(*) FILTER (WHERE w.status = 'final') AS final,
    count(*) FILTER (WHERE w.status = 'void') AS void,
    json_extract(r.terms, '$.dollars') AS total_dollars,
    iif(r.event = 'ended', r.spent_dollars,
        total(v.spent_dollars) + total(f.spent_dollars)
        + (SELECT total(dollars) FROM calls WHERE window_id IS NULL AND started_at >= s.sealed_at)
    ) AS spent_dollars
FROM (
    SELECT max(id) AS latest, min(at) AS sealed_at, sum(event = 'amended') AS amendments
    FROM study_records GROUP BY name
) s
JOIN study_records r ON r.id = s.latest
LEFT JOIN study_windows w ON w.study = r.name
LEFT JOIN reservations v ON v.window_id = w.window_id
LEFT JOIN forecast_plans f ON f.window_id = w.window_id
GROUP BY r.id;
