CREATE VIEW ledger_entries AS
SELECT position, kind, subject, strftime('%Y-%m-%dT%H:%M:%SZ', at, 'unixepoch') AS made_at,
    digest, hash
FROM ledger
ORDER BY position;

CREATE VIEW stamps AS
SELECT s.position,
    l.hash AS ledger_head,
    strftime('%Y-%m-%dT%H:%M:%SZ', s.stamped_at, 'unixepoch') AS stamped_at,
    s.authority,
    s.reply
FROM ledger_stamps s
JOIN ledger l ON l.position = s.position
ORDER BY s.position;
