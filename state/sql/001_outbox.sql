-- Events for MQTT. Triggers write them, so that no fact can be stored without its event.

CREATE TABLE outbox (
    sequence INTEGER PRIMARY KEY AUTOINCREMENT,
    -- Random, since a restored backup gives the same sequence numbers to other events.
    id TEXT NOT NULL DEFAULT (lower(hex(randomblob(16)))),
    type TEXT NOT NULL,
    at INTEGER NOT NULL,
    data TEXT NOT NULL,
    published_at INTEGER
) STRICT;

CREATE TRIGGER outbox_ledger AFTER INSERT ON ledger
WHEN (SELECT value FROM meta WHERE key = 'outbox') BEGIN
    INSERT INTO outbox (type, at, data)
    SELECT 'window_opened', new.at, json_object(
        'window_id', id, 'market_id', market_id, 'question', question,
        'kind', iif(alternatives = '[]', 'binary', 'categorical'),
        'window_start', strftime('%Y-%m-%dT%H:%M:%SZ', start, 'unixepoch'),
        'window_end', strftime('%Y-%m-%dT%H:%M:%SZ', end, 'unixepoch'))
    FROM windows WHERE new.kind = 'window' AND id = new.subject;

    INSERT INTO outbox (type, at, data)
    SELECT 'window_changed', new.at, json_object(
        'window_id', w.id, 'market_id', w.market_id,
        'status', h.status, 'void_reason', h.void_reason)
    FROM window_changes h JOIN windows w ON w.id = h.window_id
    WHERE new.kind = 'window_change' AND h.id = new.subject;

    INSERT INTO outbox (type, at, data)
    SELECT 'crux_sealed', new.at, json_object(
        'crux_id', c.id, 'window_id', w.id, 'market_id', w.market_id, 'model', m.name,
        'board', c.board, 'status', c.status, 'question', c.question,
        'deadline', strftime('%Y-%m-%dT%H:%M:%SZ', c.deadline, 'unixepoch'))
    FROM cruxes c JOIN windows w ON w.id = c.window_id JOIN models m ON m.id = c.model_id
    WHERE new.kind = 'crux' AND c.id = new.subject AND c.sealed_at IS NOT NULL;

    INSERT INTO outbox (type, at, data)
    SELECT 'crux_resolved', new.at, json_object(
        'crux_id', c.id, 'window_id', w.id, 'market_id', w.market_id, 'model', m.name,
        'board', c.board, 'status', c.status, 'question', c.question, 'resolution', v.resolution,
        'resolved_at', strftime('%Y-%m-%dT%H:%M:%SZ', v.resolved_at, 'unixepoch'),
        'stage', v.stage, 'author', v.author)
    FROM verdicts v JOIN cruxes c ON c.id = v.crux_id
    JOIN windows w ON w.id = c.window_id JOIN models m ON m.id = c.model_id
    WHERE new.kind = 'verdict' AND v.id = new.subject;
END;

CREATE TRIGGER outbox_scores BEFORE INSERT ON scores
WHEN (SELECT value FROM meta WHERE key = 'outbox') AND NOT EXISTS (
    SELECT 1 FROM scores WHERE crux_id = new.crux_id
        AND kl = new.kl AND prior IS new.prior AND posterior IS new.posterior)
BEGIN
    INSERT INTO outbox (type, at, data)
    SELECT 'score_changed', b.scored_at, json_object(
        'crux_id', c.id, 'window_id', w.id, 'market_id', w.market_id, 'model', m.name,
        'board', c.board, 'window_status', w.status,
        'prior', new.prior, 'posterior', new.posterior, 'kl', new.kl)
    FROM cruxes c JOIN windows w ON w.id = c.window_id JOIN models m ON m.id = c.model_id
    JOIN baselines b ON b.window_id = w.id
    WHERE c.id = new.crux_id;
END;
