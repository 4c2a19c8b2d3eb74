CREATE TABLE runs (
    id TEXT PRIMARY KEY,
    tree TEXT NOT NULL,     -- The work tree that it ran in.
    kind TEXT NOT NULL,
    label TEXT NOT NULL,
    request TEXT NOT NULL,
    process TEXT NOT NULL,  -- See process/identity.py.
    started REAL NOT NULL,
    ended REAL,
    result TEXT
);
CREATE INDEX runs_by_tree ON runs (tree, started);
CREATE INDEX runs_by_start ON runs (started);

CREATE TABLE events (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    run TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
    type TEXT NOT NULL,
    round INTEGER,
    data TEXT NOT NULL
);
CREATE INDEX events_by_run ON events (run);
CREATE INDEX events_by_type ON events (run, type);
CREATE INDEX events_by_round ON events (run, round);

-- What a run must know of the runs before it: see state.py.
CREATE TABLE state (
    tree TEXT NOT NULL,
    key TEXT NOT NULL,
    value BLOB NOT NULL,  -- JSON text, or bytes as they are.
    PRIMARY KEY (tree, key)
);

-- Orders from other terminals that the run has not taken yet.
CREATE TABLE orders (
    id INTEGER PRIMARY KEY,
    run TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
    verb TEXT NOT NULL,
    text TEXT NOT NULL
);

CREATE TABLE memory (
    id INTEGER PRIMARY KEY,
    tree TEXT NOT NULL,
    kind TEXT NOT NULL,
    text TEXT NOT NULL,
    topic TEXT NOT NULL,  -- The title of the task that it came from.
    gist TEXT NOT NULL,   -- The text without case or punctuation, to keep duplicates out.
    added REAL NOT NULL,
    UNIQUE (tree, gist)
);
CREATE VIRTUAL TABLE memory_index USING fts5 (text, topic, content=memory, content_rowid=id, tokenize=porter);
CREATE TRIGGER memory_added AFTER INSERT ON memory BEGIN
    INSERT INTO memory_index (rowid, text, topic) VALUES (new.id, new.text, new.topic);
END;
CREATE TRIGGER memory_removed AFTER DELETE ON memory BEGIN
    INSERT INTO memory_index (memory_index, rowid, text, topic) VALUES ('delete', old.id, old.text, old.topic);
END;
