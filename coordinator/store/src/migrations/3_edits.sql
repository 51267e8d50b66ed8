
-- The author and the file are NULL if unknown. An undone import keeps its row, so that its id is never given again.
ALTER TABLE imports ADD author TEXT;
ALTER TABLE imports ADD file TEXT;
-- What the import added. Only the first few projects are listed.
ALTER TABLE imports ADD projects TEXT NOT NULL DEFAULT '[]';
ALTER TABLE imports ADD points INTEGER NOT NULL DEFAULT 0;
ALTER TABLE imports ADD series INTEGER NOT NULL DEFAULT 0;
ALTER TABLE imports ADD undone_at TEXT;
ALTER TABLE imports ADD undone_by TEXT;
UPDATE imports SET (projects, points, series) = (added.projects, added.points, added.series)
FROM (SELECT import_id, json_group_array(DISTINCT project) AS projects, count(*) AS points,
             count(DISTINCT series_id) AS series
      FROM points JOIN series ON series.id = series_id
      WHERE import_id > 0 AND EXISTS (SELECT 1 FROM imports) GROUP BY import_id) AS added
WHERE import_id = imports.id;

-- An edit of the history hides points in one short commit, and deletes them afterwards in many. A merge also hides the
-- copies that it is still writing. A point is hidden if it meets all conditions of its series' row.
CREATE TABLE hidden_points (
    series_id      INTEGER PRIMARY KEY REFERENCES series,
    first_position TEXT NOT NULL,
    last_position  TEXT NOT NULL,
    first_number   INTEGER NOT NULL,
    last_number    INTEGER NOT NULL,
    only_imported  INTEGER NOT NULL DEFAULT 0,
    of_import      INTEGER,
    of_run         INTEGER,
    -- The series that has taken over the points, and to which their results now belong.
    successor      INTEGER
) STRICT;
