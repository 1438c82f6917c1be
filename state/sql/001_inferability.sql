-- Inferability: whether the news held enough to forecast a question that has since resolved.

-- A question as it stood when it was queued. A correction, or other settings, make a new row.
CREATE TABLE assessments (
    id INTEGER PRIMARY KEY,
    kind TEXT NOT NULL CHECK (kind IN ('market', 'crux', 'file')),
    subject TEXT NOT NULL,  -- the id of the market or the crux, or the one that the file gives
    crux_id INTEGER REFERENCES cruxes,
    question TEXT NOT NULL,
    description TEXT NOT NULL,
    planned_end INTEGER,
    outcome TEXT NOT NULL CHECK (outcome IN ('Yes', 'No')),
    resolved_at INTEGER NOT NULL,
    cutoff INTEGER NOT NULL,
    method TEXT NOT NULL,
    automatic INTEGER NOT NULL,
    started_at INTEGER NOT NULL,
    -- Where it stands now.
    state TEXT NOT NULL DEFAULT 'waiting' CHECK (state IN ('waiting', 'stopped', 'done')),
    draft TEXT  -- what must not change under a restart, or its calls would be paid for again
) STRICT;
CREATE INDEX assessments_by_subject ON assessments (kind, subject);
CREATE INDEX assessments_waiting ON assessments (id) WHERE state = 'waiting';

CREATE TABLE assessment_results (
    id INTEGER PRIMARY KEY,
    assessment_id INTEGER NOT NULL UNIQUE REFERENCES assessments,
    status TEXT NOT NULL CHECK (status IN ('L1', 'L2', 'undetermined', 'no_news')),
    news_from INTEGER,
    found INTEGER NOT NULL,
    irrelevant INTEGER NOT NULL,
    gave_answer INTEGER NOT NULL,
    at INTEGER NOT NULL
) STRICT;

-- Copies, so that the data set stays whole however the archive is pruned.
CREATE TABLE assessed_articles (
    result_id INTEGER NOT NULL REFERENCES assessment_results,
    position INTEGER NOT NULL,
    url TEXT NOT NULL,
    source TEXT NOT NULL,
    published_at INTEGER,
    seen_at INTEGER NOT NULL,
    relevance INTEGER NOT NULL,
    words INTEGER NOT NULL,
    cil REAL,
    clustered_by TEXT,
    estimates TEXT,
    background TEXT,
    excerpt TEXT,
    title TEXT NOT NULL,
    summary TEXT NOT NULL,
    text TEXT NOT NULL,
    PRIMARY KEY (result_id, position)
) STRICT;

CREATE TABLE assessment_forecasts (
    result_id INTEGER NOT NULL REFERENCES assessment_results,
    position INTEGER NOT NULL,
    top_cil REAL,
    no_news REAL,
    PRIMARY KEY (result_id, position)
) STRICT;

CREATE TABLE assessment_failures (
    result_id INTEGER NOT NULL REFERENCES assessment_results,
    position INTEGER NOT NULL,
    step TEXT NOT NULL,
    url TEXT,
    error TEXT NOT NULL,
    PRIMARY KEY (result_id, position)
) STRICT;

-- Each completed reply, by a digest of the model's name, the prompt and the number of the try.
CREATE TABLE cached_replies (
    digest BLOB PRIMARY KEY,
    text TEXT NOT NULL,
    finish_reason TEXT
) STRICT;
