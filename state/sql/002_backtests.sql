-- A model that was asked about windows after they had ended, and the cutoff stated for it.
CREATE TABLE backtests (
    id INTEGER PRIMARY KEY REFERENCES models,
    entry TEXT NOT NULL,  -- its name in the configuration
    knowledge_cutoff INTEGER NOT NULL,  -- the start of that day
    source_mode TEXT NOT NULL,
    source_head TEXT NOT NULL  -- of the ledger that the windows were copied from
) STRICT;

-- The replies so far in a judge's unfinished conversation, so that none is paid for twice.
CREATE TABLE backtest_turns (
    window_id INTEGER NOT NULL REFERENCES windows,
    request TEXT NOT NULL,  -- a digest of the conversation up to the reply
    taken BLOB NOT NULL,
    PRIMARY KEY (window_id, request)
) STRICT;
