-- Routing: which articles each crux's screener should see, and what came of them.

CREATE TABLE routing_cursor (
    article_id INTEGER NOT NULL  -- every article up to this one has been routed
) STRICT;
INSERT INTO routing_cursor VALUES (0);

CREATE TABLE routing_spending (
    crux_id INTEGER PRIMARY KEY REFERENCES cruxes,
    headlines REAL NOT NULL,  -- how far the crux is ahead of its allowance, as a share of it
    screens REAL NOT NULL,
    at INTEGER NOT NULL
) STRICT;

CREATE TABLE leads (
    crux_id INTEGER NOT NULL REFERENCES cruxes,
    article_id INTEGER NOT NULL REFERENCES articles ON DELETE CASCADE,
    wording TEXT NOT NULL,  -- a digest that copies of one headline share
    score REAL NOT NULL,
    found_at INTEGER NOT NULL,
    due_at INTEGER NOT NULL,
    status TEXT NOT NULL DEFAULT 'waiting'
        CHECK (status IN ('waiting', 'dismissed', 'promising', 'examined', 'dropped')),
    screened_at INTEGER,
    PRIMARY KEY (crux_id, article_id)
) STRICT, WITHOUT ROWID;
CREATE INDEX leads_by_article ON leads (article_id);
CREATE INDEX leads_waiting ON leads (due_at) WHERE status = 'waiting';
CREATE INDEX leads_promising ON leads (crux_id) WHERE status = 'promising';

-- Finds the articles that an outside search stored long after they were published.
CREATE INDEX articles_by_publication ON articles (published_at);
