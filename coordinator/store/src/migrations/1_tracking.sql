
CREATE TABLE series (
    id          INTEGER PRIMARY KEY,
    project     TEXT NOT NULL,
    benchmark   TEXT NOT NULL,
    -- The axes in one order and spelling.
    axes_key    TEXT NOT NULL,
    target      TEXT NOT NULL,
    method      TEXT NOT NULL,
    axes        TEXT NOT NULL,
    threshold   REAL NOT NULL,
    -- Of the last regression or recovery that was confirmed. New results are held against those since then.
    level_since TEXT NOT NULL DEFAULT '',
    points      INTEGER NOT NULL DEFAULT 0,
    -- It has imported points that its changes do not yet reflect.
    unanalysed  INTEGER NOT NULL DEFAULT 0,
    UNIQUE (project, benchmark, axes_key, target, method)
) STRICT;
CREATE INDEX unanalysed_series ON series (id) WHERE unanalysed;

CREATE TABLE points (
    series_id  INTEGER NOT NULL REFERENCES series,
    at         TEXT NOT NULL,
    -- Orders those of one instant as they came.
    number     INTEGER NOT NULL,
    time_ns    REAL NOT NULL,
    -- The card's UUID or the emulator's version; empty if unknown.
    source     TEXT NOT NULL,
    -- The alert about its card. Until that ends, the card counts as another one.
    gpu_alert  INTEGER,
    disturbed  INTEGER NOT NULL,
    git_commit TEXT,
    -- An imported point has labels and no result.
    result_id  INTEGER,
    labels     TEXT,
    PRIMARY KEY (series_id, at, number)
) STRICT, WITHOUT ROWID;

-- When each file without a date was first imported, so that it gets the same date again.
CREATE TABLE undated_files (
    hash BLOB PRIMARY KEY,
    at   TEXT NOT NULL
) STRICT;

CREATE TABLE changes (
    series_id     INTEGER NOT NULL REFERENCES series,
    at            TEXT NOT NULL,
    before_ns     REAL NOT NULL,
    after_ns      REAL NOT NULL,
    drift         INTEGER NOT NULL,
    commit_before TEXT,
    commit_after  TEXT
) STRICT;
CREATE INDEX changes_by_series ON changes (series_id, at);
CREATE INDEX changes_by_time ON changes (at);

CREATE TABLE schedules (
    name        TEXT PRIMARY KEY,
    project     TEXT NOT NULL,
    cron        TEXT NOT NULL,
    time_zone   TEXT NOT NULL,
    timeout_s   INTEGER NOT NULL,
    paused      INTEGER NOT NULL DEFAULT 0,
    git_commit  TEXT,
    git_branch  TEXT,
    git_dirty   INTEGER,
    uploaded_at TEXT NOT NULL,
    due_at      TEXT NOT NULL,
    last_run    INTEGER REFERENCES runs,
    -- A warpfleet.v1.Submission.
    protobuf    BLOB NOT NULL
) STRICT;

CREATE TABLE alerts (
    id            INTEGER PRIMARY KEY AUTOINCREMENT,
    project       TEXT NOT NULL,
    kind          TEXT NOT NULL,
    -- What comes later under the same topic joins an alert that is still open.
    topic         TEXT NOT NULL,
    state         TEXT NOT NULL,
    cause         TEXT,
    -- The cause in words, or all that there is to say of an alert without cells.
    statement     TEXT NOT NULL,
    run_id        INTEGER REFERENCES runs,
    schedule      TEXT,
    commit_before TEXT,
    commit_after  TEXT,
    -- Of an alert without cells.
    evidence      TEXT NOT NULL,
    -- The targets on which its benchmarks were examined.
    examined      TEXT NOT NULL,
    raised_at     TEXT NOT NULL,
    bisected_commit TEXT
) STRICT;
CREATE INDEX open_alerts ON alerts (project, kind, topic) WHERE state IN ('open', 'acknowledged');

CREATE TABLE alert_cells (
    id        INTEGER PRIMARY KEY,
    alert_id  INTEGER NOT NULL REFERENCES alerts,
    series_id INTEGER NOT NULL REFERENCES series,
    source    TEXT NOT NULL,
    -- The result that raised it, and the last good one if there is one.
    result_id INTEGER NOT NULL REFERENCES results,
    earlier_result_id INTEGER REFERENCES results,
    at        TEXT NOT NULL,
    before_ns REAL,
    after_ns  REAL,
    confirmed INTEGER NOT NULL,
    -- A sibling was spared, so the level of the series as a whole stands.
    of_card   INTEGER NOT NULL,
    recovered INTEGER NOT NULL DEFAULT 0,
    evidence  TEXT NOT NULL
) STRICT;
CREATE INDEX alert_cells_by_alert ON alert_cells (alert_id, recovered);
CREATE INDEX alert_cells_by_series ON alert_cells (series_id);

-- Also the outbox: each webhook is sent these in order.
CREATE TABLE alert_events (
    id       INTEGER PRIMARY KEY AUTOINCREMENT,
    alert_id INTEGER NOT NULL REFERENCES alerts,
    run_id   INTEGER REFERENCES runs,
    at       TEXT NOT NULL,
    event    TEXT NOT NULL,
    note     TEXT NOT NULL
) STRICT;
CREATE INDEX alert_events_by_alert ON alert_events (alert_id);
CREATE INDEX alert_events_by_run ON alert_events (run_id);

CREATE TABLE webhooks (
    -- Of its URL, which is a secret.
    hash            BLOB PRIMARY KEY,
    delivered_event INTEGER NOT NULL
) STRICT;

-- The stable way to query history.
CREATE VIEW all_points AS
SELECT project, series.benchmark, series.axes, target, target LIKE 'emulated:%' AS emulated, series.method, at,
       points.time_ns, source, git_commit, disturbed, run_id AS run, labels, best
FROM points
JOIN series ON series.id = points.series_id
LEFT JOIN results ON results.id = result_id;
