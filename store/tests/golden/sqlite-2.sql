-- Rows for the tables of schema 2. The times are the year 3000, never, and 1970.
INSERT INTO logs (id, key, len, nonce, written_at, log_expires_at, expires_at, card) VALUES
    (1, '0:whole', 1, -2, 1000, 32503680000000, NULL, x'63'),
    (2, '1:outlived', 1, 3, 1000, 2000, 32503680000000, x''),
    (3, '2:expired', 1, 4, 1000, NULL, 2000, x'63');
INSERT INTO entries (log, position, entry) VALUES (1, 0, x'65'), (2, 0, x'65'), (3, 0, x'65');
INSERT INTO labels (label, rank, key, log) VALUES
    ('a', 7, '0:whole', 1), ('b', 0, '0:whole', 1), ('a', 5, '1:outlived', 2), ('a', 6, '2:expired', 3);
