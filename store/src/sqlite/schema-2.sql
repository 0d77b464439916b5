-- A row of `logs` is now a whole record, and `expires_at` is the record's expiry.
ALTER TABLE logs ADD COLUMN nonce INTEGER NOT NULL DEFAULT 0;
ALTER TABLE logs ADD COLUMN written_at INTEGER;
ALTER TABLE logs ADD COLUMN log_expires_at INTEGER;
ALTER TABLE logs ADD COLUMN card BLOB;
CREATE INDEX logs_by_log_expiry ON logs (log_expires_at) WHERE log_expires_at IS NOT NULL;
CREATE TABLE labels (
    label TEXT NOT NULL,
    rank INTEGER NOT NULL,
    key TEXT NOT NULL,
    log INTEGER NOT NULL REFERENCES logs ON DELETE CASCADE,
    PRIMARY KEY (label, rank, key)
) STRICT, WITHOUT ROWID;
CREATE INDEX labels_by_log ON labels (log);
CREATE TABLE counts (
    label TEXT PRIMARY KEY,
    records INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE TRIGGER label_added AFTER INSERT ON labels BEGIN
    INSERT INTO counts VALUES (new.label, 1) ON CONFLICT DO UPDATE SET records = records + 1;
END;
CREATE TRIGGER label_dropped AFTER DELETE ON labels BEGIN
    DELETE FROM counts WHERE label = old.label AND records = 1;
    UPDATE counts SET records = records - 1 WHERE label = old.label;
END;
PRAGMA user_version = 2;
