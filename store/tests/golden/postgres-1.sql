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

INSERT INTO mrtr_logs VALUES
    ('live', 2, '3000-01-01Z'), ('permanent', 1, 'infinity'), ('expired', 1, '1970-01-01Z'),
    -- The key of 1,025 times the letter k.
    ('\xff7409f83f66f9aaa9afe3c95d66a01f9f602a5b13dc08832af8373ff88f286587', 1, 'infinity');
INSERT INTO mrtr_entries VALUES
    ('live', 0, '\x0100ff'), ('live', 1, ''), ('live', 2, 'left over'), ('permanent', 0, 'p'), ('expired', 0, 'e'),
    ('\xff7409f83f66f9aaa9afe3c95d66a01f9f602a5b13dc08832af8373ff88f286587', 0, 'l');
-- The channel named c.
INSERT INTO mrtr_channels VALUES ('mrtr_ea7aa1fc9efdbe106dbb70369a75e967', 'series', 7);
