-- Version 2. Columns marked JSON hold objects of strings unless they say otherwise.

CREATE TABLE runs (
    id INTEGER PRIMARY KEY AUTOINCREMENT, -- a forgotten run's number is never used again
    name TEXT NOT NULL,
    started TEXT NOT NULL,
    finished TEXT,
    command TEXT NOT NULL,
    experiment TEXT NOT NULL,             -- the file, as written
    notices TEXT NOT NULL,                -- JSON array: what a reader must know first
    purpose TEXT NOT NULL DEFAULT '"run"', -- JSON: a `Purpose`
    labels TEXT NOT NULL DEFAULT '[]',    -- JSON array: the labels that the run set out to measure
    shortfalls TEXT NOT NULL DEFAULT '[]', -- JSON array: how the targets fell short of the experiment
    rates TEXT NOT NULL DEFAULT '[]',     -- JSON array: requests a second
    disk TEXT NOT NULL DEFAULT 'null',    -- JSON: what `disk = "auto"` stood for
    checkpoint TEXT NOT NULL DEFAULT 'null' -- JSON: how far the run has got, if its trials do not tell
) STRICT;

CREATE TABLE labels (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL UNIQUE,
    fingerprint TEXT NOT NULL,            -- JSON
    version TEXT                          -- of the kernel, for ordering
) STRICT;

CREATE TABLE benchmarks (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    parameters TEXT NOT NULL,             -- JSON
    UNIQUE (name, parameters)
) STRICT;

-- Shared by trials, because a kernel's configuration is large.
CREATE TABLE environments (
    id INTEGER PRIMARY KEY,
    digest TEXT NOT NULL UNIQUE,
    facts TEXT NOT NULL                   -- JSON
) STRICT;

CREATE TABLE trials (
    id INTEGER PRIMARY KEY,
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    label INTEGER NOT NULL REFERENCES labels,
    benchmark INTEGER NOT NULL REFERENCES benchmarks,
    repeat INTEGER NOT NULL,
    status TEXT NOT NULL,
    cause TEXT,
    doubts TEXT NOT NULL,                 -- JSON array: each a `Warning`
    environment INTEGER NOT NULL REFERENCES environments,
    findings TEXT NOT NULL DEFAULT '[]',  -- JSON array: each a `Finding`
    faults TEXT NOT NULL DEFAULT '{}',    -- JSON: a `FaultRecord` for each fault that was looked for
    UNIQUE (run, label, benchmark, repeat)
) STRICT;

CREATE INDEX trials_by_label ON trials (label, run);

-- Series, histograms, breakdowns, profiles and attachments: large, and seldom read. A trial without any may have no row.
CREATE TABLE details (
    trial INTEGER PRIMARY KEY REFERENCES trials ON DELETE CASCADE,
    document TEXT NOT NULL                -- JSON, nested
) STRICT;

CREATE TABLE metrics (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    unit TEXT NOT NULL,
    better TEXT NOT NULL,
    headline INTEGER NOT NULL,
    UNIQUE (name, unit, better, headline)
) STRICT;

CREATE TABLE samples (
    trial INTEGER NOT NULL REFERENCES trials ON DELETE CASCADE,
    metric INTEGER NOT NULL REFERENCES metrics,
    value REAL NOT NULL,
    PRIMARY KEY (trial, metric)
) STRICT, WITHOUT ROWID;
