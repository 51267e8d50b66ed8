
-- An author is a token's name, or 'user:NAME' for a caller without one. It is NULL if unknown, or the coordinator itself.
ALTER TABLE runs ADD author TEXT;
-- The token whose code the run has.
ALTER TABLE runs ADD token_id INTEGER REFERENCES tokens;
ALTER TABLE alert_events ADD author TEXT;
ALTER TABLE tokens ADD author TEXT;
ALTER TABLE tokens ADD expires_at TEXT;

ALTER TABLE schedules RENAME TO schedules_by_name;
CREATE TABLE schedules (
    name        TEXT NOT NULL,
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
    author      TEXT,
    -- It stops when this token ends.
    token_id    INTEGER REFERENCES tokens,
    -- An alert has said that it has stopped.
    stop_announced INTEGER NOT NULL DEFAULT 0,
    -- A warpfleet.v1.Submission.
    protobuf    BLOB NOT NULL,
    PRIMARY KEY (project, name)
) STRICT;
INSERT INTO schedules (name, project, cron, time_zone, timeout_s, paused, git_commit, git_branch, git_dirty, uploaded_at,
                       due_at, last_run, protobuf)
SELECT name, project, cron, time_zone, timeout_s, paused, git_commit, git_branch, git_dirty, uploaded_at,
       due_at, last_run, protobuf
FROM schedules_by_name;
DROP TABLE schedules_by_name;
