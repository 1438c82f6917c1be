CREATE VIEW set_aside AS
SELECT strftime('%Y-%m-%dT%H:%M:%SZ', at, 'unixepoch') AS received_at,
    origin,
    reason,
    size AS bytes,
    beginning
FROM unusable_messages;
