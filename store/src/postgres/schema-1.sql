CREATE TABLE mrtr_schema (
    version integer PRIMARY KEY
);
INSERT INTO mrtr_schema VALUES (1);
CREATE TABLE mrtr_logs (
    key bytea PRIMARY KEY,
    len bigint NOT NULL,
    expires_at timestamptz NOT NULL
);
CREATE INDEX mrtr_logs_by_expiry ON mrtr_logs (expires_at);
CREATE TABLE mrtr_entries (
    key bytea NOT NULL REFERENCES mrtr_logs ON DELETE CASCADE,
    position bigint NOT NULL,
    entry bytea NOT NULL,
    PRIMARY KEY (key, position)
);
CREATE UNLOGGED TABLE mrtr_channels (
    channel text PRIMARY KEY,
    series text NOT NULL,
    last bigint NOT NULL
);
CREATE UNLOGGED TABLE mrtr_messages (
    series text NOT NULL,
    number bigint NOT NULL,
    sent_at timestamptz NOT NULL,
    message bytea NOT NULL,
    PRIMARY KEY (series, number)
);
