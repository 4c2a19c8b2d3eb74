CREATE TABLE jobs (
    id TEXT PRIMARY KEY,
    kind TEXT NOT NULL,
    number INTEGER NOT NULL,
    session TEXT NOT NULL,
    folder TEXT NOT NULL,
    label TEXT NOT NULL,
    process TEXT NOT NULL,      -- Its supervisor: see process/identity.py.
    tail_bytes INTEGER NOT NULL,
    from_chat INTEGER NOT NULL, -- It was started over MCP, so its notice is kept for the chat.
    terminal TEXT,              -- The name of the terminal that it was sent to.
    run TEXT,                   -- The run of a loop job.
    status TEXT NOT NULL DEFAULT 'running',
    detail TEXT NOT NULL DEFAULT '',
    progress TEXT NOT NULL DEFAULT '',
    read_up_to INTEGER NOT NULL DEFAULT 0,
    announced INTEGER NOT NULL DEFAULT 0,
    started REAL NOT NULL,
    ended REAL,
    UNIQUE (kind, number)
);
CREATE INDEX jobs_by_session ON jobs (session, started);

-- The newest pieces of each job's output and narration: see jobs/tail.py.
CREATE TABLE job_text (
    job TEXT NOT NULL REFERENCES jobs ON DELETE CASCADE,
    stream TEXT NOT NULL,
    up_to INTEGER NOT NULL,  -- How many bytes the stream had had, with this piece.
    piece BLOB NOT NULL,
    UNIQUE (job, stream, up_to)
);

CREATE TABLE terminals (
    session TEXT NOT NULL,
    name TEXT NOT NULL,
    folder TEXT NOT NULL,
    process TEXT NOT NULL,  -- Its host.
    started REAL NOT NULL,
    PRIMARY KEY (session, name)
);
