-- Times are whole seconds since the Unix epoch. Tables are internal; the views are the contract.

CREATE TABLE meta (
    key TEXT PRIMARY KEY,
    value ANY NOT NULL
) STRICT, WITHOUT ROWID;

-- When each piece of outside work may next be tried, so that a backoff outlives a restart.
CREATE TABLE schedule (
    job TEXT PRIMARY KEY,
    due_at INTEGER NOT NULL,
    tried_at INTEGER NOT NULL,
    succeeded_at INTEGER,
    failing_since INTEGER,
    failures INTEGER NOT NULL,
    error TEXT
) STRICT, WITHOUT ROWID;

-- The catalogue as last seen. A window freezes its own copy of the text.
CREATE TABLE markets (
    id TEXT PRIMARY KEY,
    question TEXT NOT NULL,
    record TEXT NOT NULL,
    closed_at INTEGER,
    outcome TEXT,
    updated_at INTEGER NOT NULL
) STRICT;
CREATE INDEX markets_by_update ON markets (updated_at);

-- Each change of closure or outcome, since markets do get un-resolved.
CREATE TABLE closures (
    id INTEGER PRIMARY KEY,
    market_id TEXT NOT NULL REFERENCES markets,
    closed_at INTEGER,
    outcome TEXT,
    noted_at INTEGER NOT NULL
) STRICT;
CREATE INDEX closures_by_market ON closures (market_id);

-- A carried or blind hour has no price of its own, so a backfill never leaves stale copies.
CREATE TABLE bars (
    market_id TEXT NOT NULL,
    hour INTEGER NOT NULL,
    price REAL,
    volume REAL NOT NULL,
    source TEXT NOT NULL,
    complete INTEGER NOT NULL,
    PRIMARY KEY (market_id, hour)
) STRICT, WITHOUT ROWID;

-- Hours that a final score rests on, which no later backfill may change.
CREATE TABLE frozen_bars (
    market_id TEXT PRIMARY KEY,
    through INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE latest_quotes (
    market_id TEXT PRIMARY KEY,
    price REAL NOT NULL,
    observed_at INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE feeds (
    url TEXT PRIMARY KEY,
    state TEXT NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE articles (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    url TEXT NOT NULL UNIQUE,
    source TEXT NOT NULL,
    title TEXT NOT NULL,
    summary TEXT NOT NULL,
    published_at INTEGER,
    seen_at INTEGER NOT NULL,
    searched INTEGER NOT NULL DEFAULT 0  -- found by an outside search, not by following a feed
) STRICT;
CREATE INDEX articles_by_time ON articles (seen_at);

CREATE VIRTUAL TABLE articles_fts USING fts5 (
    title, summary, content = 'articles', content_rowid = 'id',
    tokenize = 'porter unicode61 remove_diacritics 2'
);
CREATE TRIGGER articles_indexed AFTER INSERT ON articles BEGIN
    INSERT INTO articles_fts (rowid, title, summary) VALUES (new.id, new.title, new.summary);
END;
CREATE TRIGGER articles_unindexed AFTER DELETE ON articles BEGIN
    INSERT INTO articles_fts (articles_fts, rowid, title, summary)
    VALUES ('delete', old.id, old.title, old.summary);
END;

-- No foreign key: a fingerprint outlives a pruned article, which would otherwise return as new.
CREATE TABLE fingerprints (
    hash INTEGER PRIMARY KEY,
    article_id INTEGER NOT NULL
) STRICT;

CREATE TABLE article_texts (
    article_id INTEGER PRIMARY KEY REFERENCES articles ON DELETE CASCADE,
    text TEXT NOT NULL,
    fetched_at INTEGER NOT NULL
) STRICT;

CREATE TABLE templates (
    digest TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    text TEXT NOT NULL
) STRICT;

-- What a name means. It never changes.
CREATE TABLE models (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    provider TEXT NOT NULL,
    model TEXT NOT NULL,
    max_tokens INTEGER,
    reasoning TEXT
) STRICT;

-- A model's roles from a moment on. With none, it is retired.
CREATE TABLE registrations (
    id INTEGER PRIMARY KEY,
    model_id INTEGER NOT NULL REFERENCES models,
    roles TEXT NOT NULL,
    template TEXT REFERENCES templates,
    at INTEGER NOT NULL
) STRICT;
CREATE INDEX registrations_by_model ON registrations (model_id);

CREATE TABLE draws (
    day INTEGER PRIMARY KEY,
    seed TEXT NOT NULL,
    started_at INTEGER NOT NULL,
    finished_at INTEGER,
    tally TEXT NOT NULL DEFAULT '{}'
) STRICT;

-- A row is added only when a market's result differs from its last one.
CREATE TABLE draw_results (
    market_id TEXT NOT NULL REFERENCES markets,
    day INTEGER NOT NULL REFERENCES draws,
    result TEXT NOT NULL,
    PRIMARY KEY (market_id, day)
) STRICT, WITHOUT ROWID;

CREATE TABLE windows (
    id INTEGER PRIMARY KEY,
    market_id TEXT NOT NULL REFERENCES markets,
    start INTEGER NOT NULL,
    end INTEGER NOT NULL CHECK (end > start),
    question TEXT NOT NULL,
    description TEXT NOT NULL,
    planned_end INTEGER,
    event_id TEXT,
    settings TEXT NOT NULL,
    alternatives TEXT NOT NULL DEFAULT '[]',
    status TEXT NOT NULL DEFAULT 'open',  -- as in its last window_changes row
    void_reason TEXT,
    verified_at INTEGER,
    UNIQUE (market_id, start)
) STRICT;
CREATE INDEX windows_by_status ON windows (status, end);
CREATE INDEX windows_by_start ON windows (start);

-- The markets that a window is scored on: its own, or all of a categorical one's alternatives.
CREATE TABLE window_markets (
    window_id INTEGER NOT NULL REFERENCES windows,
    market_id TEXT NOT NULL REFERENCES markets,
    PRIMARY KEY (window_id, market_id)
) STRICT, WITHOUT ROWID;

CREATE TABLE window_changes (
    id INTEGER PRIMARY KEY,
    window_id INTEGER NOT NULL REFERENCES windows,
    status TEXT NOT NULL CHECK (status IN ('settling', 'final', 'void')),
    void_reason TEXT CHECK ((void_reason IS NOT NULL) = (status = 'void')),
    first_hour INTEGER,  -- for a final window, the hours that its scores rest on
    last_hour INTEGER,
    at INTEGER NOT NULL
) STRICT;
CREATE INDEX window_changes_by_window ON window_changes (window_id);

CREATE TABLE briefs (
    window_id INTEGER NOT NULL REFERENCES windows,
    position INTEGER NOT NULL,
    article_id INTEGER NOT NULL REFERENCES articles,
    PRIMARY KEY (window_id, position)
) STRICT, WITHOUT ROWID;
CREATE INDEX briefs_by_article ON briefs (article_id);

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
    UNIQUE (window_id, model_id)
) STRICT;
CREATE INDEX cruxes_by_status ON cruxes (status);
CREATE INDEX cruxes_by_model ON cruxes (model_id);
CREATE INDEX cruxes_unclosed ON cruxes (deadline) WHERE closed_at IS NULL;

CREATE TABLE verdicts (
    id INTEGER PRIMARY KEY,
    crux_id INTEGER NOT NULL REFERENCES cruxes,
    resolution TEXT CHECK (resolution IN ('Yes', 'No')),
    resolved_at INTEGER CHECK ((resolved_at IS NULL) = (resolution IS NULL)),
    rule TEXT,
    precision TEXT,
    failure TEXT,
    event_group TEXT,
    reason TEXT NOT NULL,
    stage TEXT NOT NULL,
    author TEXT NOT NULL,
    supersedes INTEGER REFERENCES verdicts,
    made_at INTEGER NOT NULL
) STRICT;
CREATE INDEX verdicts_by_crux ON verdicts (crux_id);

CREATE TABLE citations (
    verdict_id INTEGER NOT NULL REFERENCES verdicts,
    position INTEGER NOT NULL,
    article_id INTEGER NOT NULL REFERENCES articles,
    quote TEXT NOT NULL,
    PRIMARY KEY (verdict_id, position)
) STRICT, WITHOUT ROWID;
CREATE INDEX citations_by_article ON citations (article_id);

-- One request to a model or a search service, stored before it is sent.
CREATE TABLE calls (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL,  -- of the model or the service
    purpose TEXT NOT NULL,
    window_id INTEGER REFERENCES windows,
    crux_id INTEGER REFERENCES cruxes,
    template TEXT REFERENCES templates,
    started_at INTEGER NOT NULL,
    finished_at INTEGER,
    dollars REAL,  -- the reservation until it is settled; null if the price is unknown
    input_tokens INTEGER,
    output_tokens INTEGER,
    served_model TEXT,
    searched_web INTEGER NOT NULL DEFAULT 0,
    finish_reason TEXT,
    error TEXT
) STRICT;
CREATE INDEX calls_by_crux ON calls (crux_id, purpose);
CREATE INDEX calls_by_name ON calls (name);
CREATE INDEX calls_by_window ON calls (window_id, started_at);

-- Apart from `calls`, so that adding up costs does not read every prompt.
CREATE TABLE call_bodies (
    call_id INTEGER PRIMARY KEY REFERENCES calls,
    request TEXT NOT NULL,
    response TEXT,
    text TEXT  -- null unless the reply was a completed one
) STRICT;

-- What a window was expected to cost when it opened, and what it has cost so far.
CREATE TABLE reservations (
    window_id INTEGER PRIMARY KEY REFERENCES windows,
    dollars REAL NOT NULL,
    calls REAL NOT NULL,
    spent_dollars REAL NOT NULL DEFAULT 0,
    spent_calls INTEGER NOT NULL DEFAULT 0
) STRICT;

CREATE TABLE ledger (
    position INTEGER PRIMARY KEY,
    kind TEXT NOT NULL,
    subject INTEGER NOT NULL,  -- the id of the row that it vouches for
    at INTEGER NOT NULL,
    digest TEXT NOT NULL,
    hash TEXT NOT NULL,
    UNIQUE (kind, subject)
) STRICT;

-- Derived figures, which `cruxd check` recomputes.

CREATE TABLE baselines (
    window_id INTEGER PRIMARY KEY REFERENCES windows,
    hours INTEGER NOT NULL,
    random_kl REAL,
    oracle_kl REAL,
    oracle_pivot INTEGER,
    deadline_kl REAL,
    scored_at INTEGER NOT NULL
) STRICT;

CREATE TABLE scores (
    crux_id INTEGER PRIMARY KEY REFERENCES cruxes,
    pivot INTEGER,
    prior REAL,
    posterior REAL,
    kl REAL NOT NULL,
    early_prior INTEGER NOT NULL  -- the prior includes an hour before the seal
) STRICT;

CREATE TABLE standings (
    board TEXT NOT NULL,
    model TEXT NOT NULL,
    n INTEGER NOT NULL,
    voi_kl REAL,
    ci_low REAL,
    ci_high REAL,
    p_value REAL,
    random_kl REAL,
    oracle_kl REAL,
    resolved INTEGER NOT NULL,
    missed INTEGER NOT NULL,
    voi_kl_audited REAL,
    no_coverage INTEGER NOT NULL,
    sums TEXT NOT NULL,
    PRIMARY KEY (board, model)
) STRICT;

CREATE TRIGGER cruxes_stay_sealed
BEFORE UPDATE OF sealed_at, question, criteria, background, rationale, deadline, fault ON cruxes
WHEN old.status != 'asking' BEGIN
    SELECT raise(ABORT, 'a sealed crux cannot be changed');
END;
