-- How many cruxes a generator writes in each window. A registration with no row here means one.
CREATE TABLE sample_counts (
    id INTEGER PRIMARY KEY REFERENCES registrations,
    samples INTEGER NOT NULL CHECK (samples > 1)
) STRICT;

-- Format 1 allowed a model one crux in a window, and SQLite cannot drop a constraint. The rows go
-- aside and back, since a table cannot be renamed while triggers refer to a missing one.
CREATE TABLE single_cruxes AS SELECT * FROM cruxes;
DROP TABLE cruxes;

CREATE TABLE cruxes (
    id INTEGER PRIMARY KEY,
    window_id INTEGER NOT NULL REFERENCES windows,
    model_id INTEGER NOT NULL REFERENCES models,
    board TEXT NOT NULL CHECK (board IN ('closed', 'open', 'categorical')),
    -- Written once, at the seal.
    sealed_at INTEGER,
    question TEXT,
    criteria TEXT,
    background TEXT,
    rationale TEXT,
    deadline INTEGER,
    fault TEXT,  -- why the answer is unusable
    flags TEXT NOT NULL DEFAULT '[]',
    call_id INTEGER REFERENCES calls,
    recorded INTEGER NOT NULL DEFAULT 0,  -- its verdict comes from a tape, not from the resolver
    -- Where it stands now.
    status TEXT NOT NULL DEFAULT 'asking',
    verdict_id INTEGER REFERENCES verdicts,
    closed_at INTEGER,  -- from then on only the verifier or an operator changes its verdict
    sample INTEGER NOT NULL DEFAULT 1 CHECK (sample >= 1),
    UNIQUE (window_id, model_id, sample)
) STRICT;
CREATE INDEX cruxes_by_status ON cruxes (status);
CREATE INDEX cruxes_by_model ON cruxes (model_id);
CREATE INDEX cruxes_unclosed ON cruxes (deadline) WHERE closed_at IS NULL;

INSERT INTO cruxes SELECT *, 1 FROM single_cruxes;
DROP TABLE single_cruxes;

CREATE TRIGGER cruxes_stay_sealed
BEFORE UPDATE OF sealed_at, question, criteria, background, rationale, deadline, fault ON cruxes
WHEN old.status != 'asking' BEGIN
    SELECT raise(ABORT, 'a sealed crux cannot be changed');
END;
