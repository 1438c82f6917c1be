-- What is remembered between the readings of a page. Its versions are rows of `articles`.

CREATE TABLE pages (
    url TEXT PRIMARY KEY,
    state TEXT NOT NULL
) STRICT;

-- Every address to which the reading of another was sent on.
CREATE TABLE redirects (
    url TEXT NOT NULL,
    target TEXT NOT NULL,
    PRIMARY KEY (url, target)
) STRICT, WITHOUT ROWID;

-- The addresses whose versions are stored because some crux's author led us there.
CREATE TABLE named_pages (
    url TEXT PRIMARY KEY
) STRICT, WITHOUT ROWID;

-- The pages that a closing run's searches found failing, and for which its verdict waits.
CREATE TABLE page_waits (
    crux_id INTEGER PRIMARY KEY REFERENCES cruxes,
    since INTEGER NOT NULL,  -- its first such wait
    urls TEXT NOT NULL  -- JSON
) STRICT;
