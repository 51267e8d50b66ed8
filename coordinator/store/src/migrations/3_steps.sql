
DROP VIEW all_points;
DROP VIEW visible_series;
DROP VIEW visible_points;

-- A position orders a series' points, and has the form of a time. An imported point's position is its date. So is a
-- run's point's, unless that would not put it last, as after a jump of the clock. Its date is then in `other_date`.
ALTER TABLE points RENAME at TO position;
ALTER TABLE points ADD other_date TEXT;
-- Times of different timers are never compared. Empty unless the result names its timer.
ALTER TABLE points ADD timer TEXT NOT NULL DEFAULT '';
-- The first bytes of the result's launch hash. NULL for an imported point, and for an old one.
ALTER TABLE points ADD launch BLOB;
ALTER TABLE points ADD host_software INTEGER;
-- The point's launch has been measured beside earlier ones, and the outcome was clear.
ALTER TABLE points ADD compared INTEGER NOT NULL DEFAULT 0;

-- Each combination of driver, compiler and builds' inputs that points were measured with.
CREATE TABLE host_software (
    id       INTEGER PRIMARY KEY,
    versions TEXT NOT NULL UNIQUE
) STRICT;

-- Only the recent points need it, and a large file is upgraded sooner this way.
UPDATE points SET launch = (SELECT substr(launch_hash, 1, 8) FROM results WHERE id = result_id)
WHERE result_id NOT NULL AND number > (SELECT series.points - 50 FROM series WHERE id = series_id);

CREATE VIEW visible_points AS
SELECT *, coalesce(other_date, position) AS at FROM points
WHERE import_id <= (SELECT id FROM last_import)
  -- The first test is made once for a whole query, and usually spares each point the second.
  AND (NOT EXISTS (SELECT 1 FROM hidden_points) OR NOT EXISTS (
      SELECT 1 FROM hidden_points AS hidden
      WHERE hidden.series_id = points.series_id
        AND position BETWEEN first_position AND last_position AND number BETWEEN first_number AND last_number
        AND (NOT only_imported OR result_id IS NULL)
        AND (of_import IS NULL OR of_import = import_id)
        AND (of_run IS NULL OR of_run = (SELECT run_id FROM results WHERE id = result_id))));

-- A step in a series that a review has settled. Later results are compared with the points from the last step on.
CREATE TABLE steps (
    series_id     INTEGER NOT NULL REFERENCES series,
    -- The position of the first point at the new level.
    position      TEXT NOT NULL,
    -- The results on either side that were compared. An old step may lack them.
    result_id     INTEGER REFERENCES results,
    earlier_result_id INTEGER REFERENCES results,
    -- The card or the emulator's version that gave the times.
    source        TEXT NOT NULL,
    -- Only that card has a new level.
    of_card       INTEGER NOT NULL,
    -- The times and the cause are NULL if the series merely starts afresh here.
    before_ns     REAL,
    after_ns      REAL,
    cause         TEXT,
    drift         INTEGER NOT NULL,
    commit_before TEXT,
    commit_after  TEXT,
    alert_id      INTEGER REFERENCES alerts
) STRICT;
CREATE INDEX steps_by_series ON steps (series_id, position);

INSERT INTO steps (series_id, position, source, of_card, drift)
SELECT id, level_since, '', 0, 0 FROM series WHERE level_since != '';
ALTER TABLE series DROP level_since;

CREATE VIEW visible_series AS
SELECT * FROM (
    SELECT *, points > 0 AND ((pending_import_id IS NULL AND id NOT IN (SELECT series_id FROM hidden_points))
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

-- The position of the change's first point. `at` is that point's date.
ALTER TABLE changes ADD position TEXT NOT NULL DEFAULT '';
UPDATE changes SET position = at;
DROP INDEX changes_by_series;
CREATE INDEX changes_by_series ON changes (series_id, position);
-- 'card', 'emulator', 'profile' or 'timer', if that is new at the change's first point.
ALTER TABLE changes ADD coincides_with TEXT;
-- These are set if the change is one of `steps`.
ALTER TABLE changes ADD cause TEXT;
ALTER TABLE changes ADD alert_id INTEGER REFERENCES alerts;

-- The alert was dismissed only because its cells are no longer run, and opens again if they come back.
ALTER TABLE alerts ADD dismissed_as_dropped INTEGER NOT NULL DEFAULT 0;

-- A change at which an alert was raised has been settled.
UPDATE changes SET (cause, alert_id) = (
    SELECT alerts.cause, alerts.id FROM alert_cells JOIN alerts ON alerts.id = alert_cells.alert_id
    WHERE alert_cells.series_id = changes.series_id AND alert_cells.at = changes.at AND alerts.cause NOT NULL)
WHERE after_ns > before_ns;
DELETE FROM steps WHERE (series_id, position) IN (SELECT series_id, position FROM changes WHERE cause NOT NULL);
INSERT INTO steps (series_id, position, source, of_card, before_ns, after_ns, cause, drift, commit_before, commit_after,
                   alert_id)
SELECT series_id, position, '', 0, before_ns, after_ns, cause, drift, commit_before, commit_after, alert_id
FROM changes WHERE cause NOT NULL;

-- The position of the point that raised the cell.
ALTER TABLE alert_cells RENAME at TO position;
-- The time that is left after a partial fix, on the scale of `before_ns`.
ALTER TABLE alert_cells ADD now_ns REAL;
-- The launch itself got slower, so only another launch can mend that.
ALTER TABLE alert_cells ADD of_launch INTEGER NOT NULL DEFAULT 0;
UPDATE alert_cells SET of_launch = 1 WHERE alert_id IN (SELECT id FROM alerts WHERE cause = 'code');
-- The last result that was measured beside the earlier one, to see whether the cell has recovered.
ALTER TABLE alert_cells ADD compared_result_id INTEGER REFERENCES results;
-- No matrix runs the cell any more, so it does not keep its alert open.
ALTER TABLE alert_cells ADD dropped INTEGER NOT NULL DEFAULT 0;
-- The run that showed the recovery. NULL in older cells.
ALTER TABLE alert_cells ADD recovered_by_run INTEGER REFERENCES runs;
