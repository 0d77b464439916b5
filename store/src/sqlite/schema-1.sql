CREATE TABLE logs (
    id INTEGER PRIMARY KEY,
    key TEXT NOT NULL UNIQUE,
    len INTEGER NOT NULL,
    expires_at INTEGER
) STRICT;
CREATE INDEX logs_by_expiry ON logs (expires_at);
CREATE TABLE entries (
    log INTEGER NOT NULL REFERENCES logs ON DELETE CASCADE,
    position INTEGER NOT NULL,
    entry BLOB NOT NULL,
    PRIMARY KEY (log, position)
) STRICT;
CREATE TABLE messages (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    sent_at INTEGER NOT NULL,
    channel TEXT NOT NULL,
    message BLOB NOT NULL
) STRICT;
PRAGMA application_id = 1836217458;
PRAGMA user_version = 1;
