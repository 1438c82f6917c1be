CREATE VIEW backtested_models AS
SELECT m.name AS model,
    date(b.knowledge_cutoff, 'unixepoch') AS knowledge_cutoff,
    b.source_mode,
    b.source_head
FROM backtests b
JOIN models m USING (id);
