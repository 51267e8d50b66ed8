-- Times of day are RFC 3339 text in UTC. Columns that hold lists or maps hold JSON.

CREATE TABLE runs (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    name         TEXT NOT NULL,
    project      TEXT NOT NULL,
    state        TEXT NOT NULL CHECK (state IN ('running', 'done', 'cancelled')),
    tracked      INTEGER NOT NULL,
    labels       TEXT NOT NULL,
    -- NULL outside a git checkout.
    git_commit   TEXT,
    git_branch   TEXT,
    git_dirty    INTEGER,
    schedule     TEXT,
    -- The submitter's name for it, so that submitting again starts no second run.
    key          TEXT UNIQUE,
    -- A tracked run awaits its review until its series have been examined and its alerts raised.
    awaits_review INTEGER NOT NULL,
    submitted_at TEXT NOT NULL,
    ended_at     TEXT,
    -- When the `warpfleet run` that owns it last showed life. NULL if the daemon owns it.
    alive_at     TEXT,
    cells        INTEGER NOT NULL,
    ok           INTEGER NOT NULL DEFAULT 0,
    skipped      INTEGER NOT NULL DEFAULT 0,
    failed       INTEGER NOT NULL DEFAULT 0
) STRICT;

CREATE INDEX runs_to_review ON runs (id) WHERE awaits_review;
CREATE INDEX tracked_runs ON runs (id) WHERE tracked;
CREATE INDEX running_runs ON runs (id) WHERE state = 'running';
CREATE INDEX runs_by_name ON runs (project, name, id);

-- With the run's targets this gives every cell again, so the queue needs no rows of its own. A run of repeats has none.
CREATE TABLE submissions (
    run_id   INTEGER PRIMARY KEY REFERENCES runs,
    -- A warpfleet.v1.Submission.
    protobuf BLOB NOT NULL
) STRICT;

CREATE TABLE run_targets (
    run_id   INTEGER NOT NULL REFERENCES runs,
    position INTEGER NOT NULL,
    name     TEXT NOT NULL,
    uuid     TEXT,
    device   TEXT NOT NULL,
    -- What an agent must be able to do.
    features TEXT NOT NULL,
    PRIMARY KEY (run_id, position)
) STRICT, WITHOUT ROWID;

CREATE TABLE run_benchmarks (
    run_id          INTEGER NOT NULL REFERENCES runs,
    position        INTEGER NOT NULL,
    name            TEXT NOT NULL,
    description     TEXT NOT NULL,
    show            TEXT NOT NULL,
    slowdown_across TEXT NOT NULL,
    threshold       REAL NOT NULL,
    earlier_axes    TEXT NOT NULL,
    tuning          TEXT NOT NULL,
    -- Of a program, and of the benchmarks that its rows add: the name in its file.
    program         TEXT,
    PRIMARY KEY (run_id, position)
) STRICT, WITHOUT ROWID;
CREATE INDEX runs_by_benchmark ON run_benchmarks (name, run_id);

-- A row stays until its cell ends, so that a result still counts after its lease was given up.
CREATE TABLE leases (
    id              BLOB NOT NULL UNIQUE,
    agent_id        BLOB NOT NULL,
    launch_hash     BLOB NOT NULL,
    run_id          INTEGER NOT NULL REFERENCES runs,
    cell            INTEGER NOT NULL,
    benchmark       TEXT NOT NULL,
    axes            TEXT NOT NULL,
    target_position INTEGER NOT NULL,
    method          TEXT NOT NULL,
    bytes           REAL,
    operations      REAL,
    agent           TEXT NOT NULL,
    provenance      TEXT NOT NULL,
    -- What the names of a program's rows start with.
    prefix          TEXT,
    -- Noted only for a cell that was out when the coordinator last stopped.
    started         INTEGER NOT NULL DEFAULT 0,
    -- It counts as one of the cell's attempts.
    broke_down      INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE INDEX leases_by_cell ON leases (run_id, cell);

CREATE TABLE results (
    id              INTEGER PRIMARY KEY,
    run_id          INTEGER NOT NULL REFERENCES runs,
    cell            INTEGER NOT NULL,
    -- A program's cell has a result for each row of its output, and these name the program.
    row             INTEGER NOT NULL,
    program         TEXT,
    benchmark       TEXT NOT NULL,
    axes            TEXT NOT NULL,
    target_position INTEGER NOT NULL,
    method          TEXT NOT NULL,
    bytes           REAL,
    operations      REAL,
    agent           TEXT NOT NULL,
    launch_hash     BLOB NOT NULL,
    ended_at        TEXT NOT NULL,
    status          TEXT NOT NULL CHECK (status IN ('ok', 'skipped', 'failed')),
    reason_code     TEXT,
    reason          TEXT,
    log             TEXT,
    time_ns         REAL CHECK ((time_ns IS NOT NULL) = (status = 'ok')),
    interval_ns     REAL,
    precision_met   INTEGER,
    disturbance     TEXT,
    checked         INTEGER NOT NULL,
    extrapolated    INTEGER NOT NULL,
    counters        TEXT NOT NULL,
    resources       TEXT NOT NULL,
    environment     TEXT NOT NULL,
    -- Set by the review of a tracked run: its series, and the level that the series had led one to expect.
    series_id       INTEGER,
    expected_ns     REAL,
    -- Likewise: the values of its tuning axes, if it stands for its series as the fastest.
    best            TEXT,
    UNIQUE (run_id, cell, row)
) STRICT;

CREATE TABLE samples (
    result_id  INTEGER PRIMARY KEY REFERENCES results,
    samples_ns TEXT NOT NULL
) STRICT;

CREATE TABLE agents (
    id           BLOB PRIMARY KEY,
    name         TEXT NOT NULL,
    host         TEXT NOT NULL,
    version      TEXT NOT NULL,
    last_seen_at TEXT NOT NULL,
    targets      TEXT NOT NULL,
    -- Whether it is drained, and what is set aside.
    standing     TEXT NOT NULL,
    -- No other token may speak for it, until this one is revoked.
    token_id     INTEGER
) STRICT;

-- A revoked token stays, so that revoking the last does not open the fleet.
CREATE TABLE tokens (
    id         INTEGER PRIMARY KEY,
    name       TEXT NOT NULL,
    role       TEXT NOT NULL,
    -- BLAKE3 of 256 random bits, which no dictionary holds.
    hash       BLOB NOT NULL UNIQUE,
    created_at TEXT NOT NULL,
    revoked_at TEXT,
    allow_programs INTEGER NOT NULL
) STRICT;
CREATE UNIQUE INDEX valid_tokens ON tokens (name) WHERE revoked_at IS NULL;

CREATE TABLE cards (
    uuid            TEXT PRIMARY KEY,
    target          TEXT NOT NULL,
    -- Of its newest result.
    host            TEXT,
    driver          TEXT,
    -- By what share it is slower than the other cards of its model, at the median of so many series.
    standing        REAL,
    standing_series INTEGER,
    standing_at     TEXT
) STRICT;

CREATE TABLE blobs (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    -- BLAKE3. NULL until the upload is whole.
    hash       BLOB UNIQUE,
    created_at TEXT NOT NULL
) STRICT;

CREATE TABLE blob_chunks (
    blob_id  INTEGER NOT NULL REFERENCES blobs ON DELETE CASCADE,
    position INTEGER NOT NULL,
    bytes    BLOB NOT NULL,
    PRIMARY KEY (blob_id, position)
) STRICT;

-- The stable way to query results.
CREATE VIEW all_results AS
SELECT results.run_id AS run, runs.name AS run_name, project, labels, git_commit, git_branch, git_dirty, benchmark, axes,
       run_targets.name AS target, run_targets.name LIKE 'emulated:%' AS emulated,
       status, reason_code, reason, time_ns, interval_ns, bytes / time_ns AS gb_per_s, method, checked, extrapolated,
       disturbance, counters, resources, environment, samples_ns, agent, results.ended_at, log
FROM results
JOIN runs ON runs.id = results.run_id
JOIN run_targets ON run_targets.run_id = results.run_id AND position = target_position
LEFT JOIN samples ON result_id = results.id;
