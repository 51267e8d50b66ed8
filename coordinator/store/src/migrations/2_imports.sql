
-- An import is written in many small commits, and counts from the last one, which gives it its row here. Imports take
-- turns, so the one that is being written has the next id. Points with that id are hidden.
CREATE TABLE imports (
    id       INTEGER PRIMARY KEY,
    ended_at TEXT NOT NULL
) STRICT;

CREATE VIEW last_import AS SELECT coalesce(max(id), 0) AS id FROM imports;

-- 0 for a run's point, and for one that is older than this column.
ALTER TABLE points ADD import_id INTEGER NOT NULL DEFAULT 0;

-- The table is made anew, so that the number of a series that has gone is never given to another.
DROP VIEW all_points;
CREATE TABLE new_series (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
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
    -- The import, whole or not, that has added points since the series' changes were last found.
    pending_import_id INTEGER,
    -- An import made the series and no run has used it, so it is nothing without its points.
    only_imported INTEGER NOT NULL DEFAULT 0,
    UNIQUE (project, benchmark, axes_key, target, method)
) STRICT;
INSERT INTO new_series (id, project, benchmark, axes_key, target, method, axes, threshold, level_since, points, unanalysed)
SELECT id, project, benchmark, axes_key, target, method, axes, threshold, level_since, points, unanalysed FROM series;
DROP TABLE series;
ALTER TABLE new_series RENAME TO series;
CREATE INDEX unanalysed_series ON series (id) WHERE unanalysed;
CREATE INDEX series_by_pending_import ON series (pending_import_id) WHERE pending_import_id NOT NULL;

CREATE VIEW visible_points AS SELECT * FROM points WHERE import_id <= (SELECT id FROM last_import);

CREATE VIEW visible_series AS
SELECT * FROM (
    SELECT *, points > 0 AND (pending_import_id IS NULL
                              OR EXISTS (SELECT 1 FROM visible_points WHERE series_id = series.id)) AS has_points
    FROM series
)
WHERE has_points OR NOT only_imported;

-- The stable way to query history.
CREATE VIEW all_points AS
SELECT project, series.benchmark, series.axes, target, target LIKE 'emulated:%' AS emulated, series.method, at,
       points.time_ns, source, git_commit, disturbed, run_id AS run, labels, best
FROM visible_points AS points
JOIN series ON series.id = points.series_id
LEFT JOIN results ON results.id = result_id;
