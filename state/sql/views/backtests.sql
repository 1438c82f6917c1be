-- A row for each model that this file back-tests.
-- * knowledge_cutoff
-- * source_mode, source_head: The mode and the ledger's head of the run that was copied.
CREATE VIEW backtested_models AS
SELECT m.name AS model,
    date(b.knowledge_cutoff, 'unixepoch') AS knowledge_cutoff,
    b.source_mode,
    b.source_head
FROM backtests b
JOIN models m USING (id);
