
-- It has one row.
CREATE TABLE upkeep (
    -- The time by which samples and data expire. It follows the clock, but does not jump with it.
    trusted_time TEXT NOT NULL,
    -- What the daemon was last told with --keep-data. NULL for ever.
    keep_data_s  INTEGER,
    -- Random. A database's backups have it too.
    identity     BLOB NOT NULL
) STRICT;
INSERT INTO upkeep (trusted_time, keep_data_s, identity)
VALUES (strftime('%Y-%m-%dT%H:%M:%fZ'), 90 * 86400, randomblob(16));

-- When it was last uploaded or asked for. Empty once the blob is being deleted.
ALTER TABLE blobs RENAME created_at TO used_at;

-- Code cuts these into chunks, and then drops the table.
ALTER TABLE blob_chunks RENAME TO uncut_blobs;

-- Content-defined pieces of blobs, each stored once.
CREATE TABLE chunks (
    -- BLAKE3 of the uncompressed bytes.
    hash       BLOB NOT NULL UNIQUE,
    -- One Zstandard frame.
    compressed BLOB NOT NULL
) STRICT;

CREATE TABLE blob_chunks (
    blob_id    INTEGER NOT NULL REFERENCES blobs,
    position   INTEGER NOT NULL,
    chunk_hash BLOB NOT NULL,
    PRIMARY KEY (blob_id, position)
) STRICT, WITHOUT ROWID;
CREATE INDEX blob_chunks_by_chunk ON blob_chunks (chunk_hash);

-- A blob stays while one of these two tables names it.
CREATE TABLE run_blobs (
    blob_id INTEGER NOT NULL REFERENCES blobs,
    run_id  INTEGER NOT NULL REFERENCES runs,
    -- A data file or a program's folder, which expires. A kernel does not.
    is_data INTEGER NOT NULL,
    PRIMARY KEY (blob_id, run_id)
) STRICT, WITHOUT ROWID;
CREATE INDEX runs_with_data ON run_blobs (run_id) WHERE is_data;

CREATE TABLE schedule_blobs (
    blob_id INTEGER NOT NULL REFERENCES blobs,
    project TEXT NOT NULL,
    name    TEXT NOT NULL,
    PRIMARY KEY (blob_id, project, name),
    FOREIGN KEY (project, name) REFERENCES schedules (project, name) ON DELETE CASCADE
) STRICT, WITHOUT ROWID;

-- NULL unless the daemon was last started with this webhook.
ALTER TABLE webhooks ADD host TEXT;
-- Why the last attempt failed, if it did.
ALTER TABLE webhooks ADD problem TEXT;

-- Events that a receiver keeps refusing. They are tried again now and then, and hold up no others.
CREATE TABLE refused_events (
    webhook_hash BLOB NOT NULL REFERENCES webhooks ON DELETE CASCADE,
    event_id     INTEGER NOT NULL REFERENCES alert_events,
    PRIMARY KEY (webhook_hash, event_id)
) STRICT, WITHOUT ROWID;
