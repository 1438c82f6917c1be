-- A row for each entry of the hash chain.
-- * position, made_at, kind
-- * subject: The id of the fact's row.
-- * digest, hash: The hash of the fact, and of the chain up to here.
CREATE VIEW ledger_entries AS
SELECT position, kind, subject, strftime('%Y-%m-%dT%H:%M:%SZ', at, 'unixepoch') AS made_at,
    digest, hash
FROM ledger
ORDER BY position;

-- A row for each time stamp.
-- * position, ledger_head
-- * stamped_at, authority
-- * reply: The whole RFC 3161 reply.
CREATE VIEW stamps AS
SELECT s.position,
    l.hash AS ledger_head,
    strftime('%Y-%m-%dT%H:%M:%SZ', s.stamped_at, 'unixepoch') AS stamped_at,
    s.authority,
    s.reply
FROM ledger_stamps s
JOIN ledger l ON l.position = s.position
ORDER BY s.position;
