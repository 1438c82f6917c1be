CREATE VIEW restorations AS
SELECT strftime('%Y-%m-%dT%H:%M:%SZ', backup_at, 'unixepoch') AS backup_at,
    strftime('%Y-%m-%dT%H:%M:%SZ', at, 'unixepoch') AS restored_at,
    damaged_tables,
    rechained_from
FROM restores;
