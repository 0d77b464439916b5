-- Rows for the tables of schema 2.
INSERT INTO mrtr_logs (key, len, nonce, written_at, log_expires_at, expires_at, card, labels, ranks) VALUES
    ('0:whole', 1, -2, to_timestamp(1), '3000-01-01Z', 'infinity', 'c', '{a, b}', '{7, 0}'),
    ('1:outlived', 1, 3, to_timestamp(1), to_timestamp(2), '3000-01-01Z', '', '{a}', '{5}'),
    ('2:expired', 1, 4, to_timestamp(1), NULL, to_timestamp(2), 'c', '{a}', '{6}');
INSERT INTO mrtr_entries (key, position, entry) VALUES
    ('0:whole', 0, 'e'), ('1:outlived', 0, 'e'), ('2:expired', 0, 'e');
INSERT INTO mrtr_labels (label, rank, key) VALUES
    ('a', 7, '0:whole'), ('b', 0, '0:whole'), ('a', 5, '1:outlived'), ('a', 6, '2:expired');
INSERT INTO mrtr_counts (label, records) VALUES ('a', 4), ('a', -1), ('b', 1), ('gone', 1), ('gone', -1);
