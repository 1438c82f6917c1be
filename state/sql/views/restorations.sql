-- A row for each `cruxd restore`.
-- * backup_at, restored_at
-- * damaged_tables, rechained_from: The damaged tables (null if none could be read), and the ledger
--   position from which the chain was made again.
CREATE VIEW restorations AS
SELECT strftime('%Y-%m-%dT%H:%M:%SZ', backup_at, 'unixepoch') AS backup_at,
    strftime('%Y-%m-%dT%H:%M:%SZ', at, 'unixepoch') AS restored_at,
    damaged_tables,
    rechained_from
FROM restores;
