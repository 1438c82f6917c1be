-- An address now has a row for each version of its story, and more of each row is indexed.

CREATE TABLE versioned_articles (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    url TEXT NOT NULL,
    source TEXT NOT NULL,
    title TEXT NOT NULL,
    summary TEXT NOT NULL,
    published_at INTEGER,
    seen_at INTEGER NOT NULL,
    origin TEXT NOT NULL DEFAULT 'feed' CHECK (origin IN ('feed', 'search', 'page')),
    revises INTEGER,  -- the story's first version. No foreign key, since that may be pruned
    path TEXT AS (substr(url, 8 + instr(substr(url, 9) || '/', '/')))
) STRICT;
INSERT INTO versioned_articles (id, url, source, title, summary, published_at, seen_at, origin)
SELECT id, url, source, title, summary, published_at, seen_at, iif(searched, 'search', 'feed')
FROM articles;

-- A pruned article's id must not be given out again: its fingerprints still point to it.
DELETE FROM sqlite_sequence WHERE name = 'versioned_articles';
UPDATE sqlite_sequence SET name = 'versioned_articles' WHERE name = 'articles';

DROP TABLE articles_fts;
DROP TABLE articles;
ALTER TABLE versioned_articles RENAME TO articles;

CREATE INDEX articles_by_url ON articles (url);
CREATE INDEX articles_by_time ON articles (seen_at);
CREATE INDEX articles_by_publication ON articles (published_at);
CREATE INDEX articles_by_story ON articles (revises) WHERE revises IS NOT NULL;

CREATE VIRTUAL TABLE articles_fts USING fts5 (
    title, summary, path, content = 'articles', content_rowid = 'id',
    tokenize = 'porter unicode61 remove_diacritics 2'
);
CREATE TRIGGER articles_indexed AFTER INSERT ON articles BEGIN
    INSERT INTO articles_fts (rowid, title, summary, path)
    VALUES (new.id, new.title, new.summary, new.path);
END;
CREATE TRIGGER articles_unindexed AFTER DELETE ON articles BEGIN
    INSERT INTO articles_fts (articles_fts, rowid, title, summary, path)
    VALUES ('delete', old.id, old.title, old.summary, old.path);
END;
INSERT INTO articles_fts (articles_fts) VALUES ('rebuild');

-- Apart from the headlines' index, since a text can be fetched long after its article was seen.
CREATE VIRTUAL TABLE article_texts_fts USING fts5 (
    text, content = 'article_texts', content_rowid = 'article_id',
    tokenize = 'porter unicode61 remove_diacritics 2'
);
CREATE TRIGGER article_texts_indexed AFTER INSERT ON article_texts BEGIN
    INSERT INTO article_texts_fts (rowid, text) VALUES (new.article_id, new.text);
END;
CREATE TRIGGER article_texts_unindexed AFTER DELETE ON article_texts BEGIN
    INSERT INTO article_texts_fts (article_texts_fts, rowid, text)
    VALUES ('delete', old.article_id, old.text);
END;
INSERT INTO article_texts_fts (article_texts_fts) VALUES ('rebuild');
