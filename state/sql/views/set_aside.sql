-- A row for each of the last 1,000 messages from a broker that could not be used.
-- * received_at, origin, reason, bytes, beginning
CREATE VIEW set_aside AS
SELECT strftime('%Y-%m-%dT%H:%M:%SZ', at, 'unixepoch') AS received_at,
    origin,
    reason,
    size AS bytes,
    beginning
FROM unusable_messages;
