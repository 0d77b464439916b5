-- This comes first, so that replicas which start at once take turns.
UPDATE mrtr_schema SET version = 2;
-- What is new goes beside the tables, which need not be in the search path's first schema.
SELECT set_config('search_path', relnamespace::regnamespace::text, true)
FROM pg_class WHERE oid = 'mrtr_logs'::regclass;

-- A row of mrtr_logs is now a whole record, and expires_at is the record's expiry. These defaults do not rewrite the
-- table, so the epoch stays.
ALTER TABLE mrtr_logs
    ADD nonce bigint NOT NULL DEFAULT 0,
    ADD written_at timestamptz,
    ADD log_expires_at timestamptz,
    ADD card bytea,
    ADD labels bytea[] NOT NULL DEFAULT '{}',
    ADD ranks bigint[] NOT NULL DEFAULT '{}';
CREATE INDEX mrtr_logs_by_log_expiry ON mrtr_logs (log_expires_at) WHERE log_expires_at IS NOT NULL;

CREATE TABLE mrtr_labels (
    label bytea NOT NULL,
    rank bigint NOT NULL,
    key bytea NOT NULL,
    PRIMARY KEY (label, rank, key)
);

-- How many rows of mrtr_labels a label has is the sum of its rows here. With one row for a label, every writer would
-- wait for the commit of the one before.
CREATE TABLE mrtr_counts (
    label bytea NOT NULL,
    records bigint NOT NULL
);
ALTER TABLE mrtr_counts REPLICA IDENTITY FULL;
CREATE INDEX mrtr_counts_by_label ON mrtr_counts (label);
CREATE INDEX mrtr_counts_below_zero ON mrtr_counts (label) WHERE records < 0;

-- A session keeps a function's plans, even those that it made while the tables were empty. So each statement below
-- reaches its rows in one way only: by a key's equality, through a LATERAL with a LIMIT, or under these settings.

-- Adds to labels' counts, and folds in those of their rows that nobody else holds. It never waits.
CREATE FUNCTION mrtr_recount(changed bytea[], changes int[]) RETURNS void LANGUAGE plpgsql
SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$ BEGIN
    WITH taken AS (
        DELETE FROM mrtr_counts WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM mrtr_counts WHERE label = ANY (changed) FOR UPDATE SKIP LOCKED
        )) RETURNING label, records
    )
    INSERT INTO mrtr_counts SELECT label, sum(records)
    FROM (TABLE taken UNION ALL SELECT * FROM unnest(changed, changes)) AS parts
    GROUP BY label HAVING sum(records) <> 0;
END $$;

-- How many live records other than `except_key` have a label. It looks at those that have expired since the last
-- sweep, and at no other.
CREATE FUNCTION mrtr_count(wanted bytea, except_key bytea, instant timestamptz) RETURNS bigint LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$ BEGIN
    RETURN (SELECT coalesce(sum(records), 0) FROM mrtr_counts WHERE label = wanted)
        - (SELECT count(*) FROM mrtr_logs WHERE key = except_key AND wanted = ANY (labels))
        - (SELECT count(*) FROM mrtr_logs
            WHERE expires_at <= instant AND wanted = ANY (labels) AND key IS DISTINCT FROM except_key);
END $$;

-- Labels go with their record, whoever deletes it.
CREATE FUNCTION mrtr_unlabel() RETURNS trigger LANGUAGE plpgsql
SET search_path = pg_catalog SET enable_seqscan = off AS $$ DECLARE
    gone record;
    dropped bytea[] := '{}';
BEGIN
    PERFORM set_config('search_path', quote_ident(TG_TABLE_SCHEMA), true);
    FOR gone IN SELECT key, label, rank FROM deleted, unnest(labels, ranks) AS each (label, rank) LOOP
        DELETE FROM mrtr_labels WHERE label = gone.label AND rank = gone.rank AND key = gone.key;
        dropped := array_append(dropped, gone.label);
    END LOOP;
    IF dropped <> '{}' THEN
        PERFORM mrtr_recount(dropped, array_fill(-1, ARRAY[cardinality(dropped)]));
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER mrtr_unlabel AFTER DELETE ON mrtr_logs REFERENCING OLD TABLE AS deleted
FOR EACH STATEMENT EXECUTE FUNCTION mrtr_unlabel();

-- A digest of what changes when Postgres may have gone back in time, and not when it recovers from a crash.
--   * The system identifier tells one cluster from another.
--   * The timeline grows at each promotion and point-in-time recovery. The name of the current WAL file has it at once,
--     while pg_control_checkpoint() has it only after the next checkpoint.
--   * The database's id and the table's file are new after a restore from a dump or a template.
--   * On Neon the timeline is always 1, and a restore changes neon.timeline_id.
-- It is NULL for a role that may not read those, on a standby, and on servers that have storage of their own.
CREATE FUNCTION mrtr_epoch() RETURNS bytea LANGUAGE plpgsql AS $$ BEGIN
    -- This keeps a restore from coming between the epoch and the rest of the transaction.
    LOCK mrtr_logs IN ACCESS SHARE MODE;
    BEGIN
        RETURN substring(sha256(convert_to(concat_ws(' ',
            (pg_control_system()).system_identifier,
            left(pg_walfile_name(pg_current_wal_lsn()), 8),
            (SELECT oid FROM pg_database WHERE datname = current_database()),
            pg_relation_filenode('mrtr_logs'),
            nullif(current_setting('neon.timeline_id', true), '')
        ), 'UTF8')) FOR 16);
    EXCEPTION WHEN insufficient_privilege OR undefined_function OR feature_not_supported
        OR object_not_in_prerequisite_state THEN
        RETURN NULL;
    END;
END $$;

-- One row for each key, in their order. Its columns are NULL if there is no record.
CREATE FUNCTION mrtr_read(keys bytea[], positions bigint[])
RETURNS TABLE (
    len bigint, nonce bigint, written_at timestamptz, card bytea, labels bytea[], ranks bigint[],
    log_expires_at timestamptz, expires_at timestamptz, entries bytea[]
) LANGUAGE plpgsql STABLE SET enable_seqscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$ BEGIN
    RETURN QUERY SELECT log.live_len, log.nonce, log.written_at, log.card, log.labels, log.ranks,
        nullif(coalesce(log.log_expires_at, log.expires_at), 'infinity'), nullif(log.expires_at, 'infinity'),
        ARRAY(
            SELECT entry FROM mrtr_entries WHERE key = asked.key AND position >= asked.start AND position < log.live_len
            ORDER BY position
        )
    FROM unnest(keys, positions) WITH ORDINALITY AS asked (key, start, number) LEFT JOIN LATERAL (
        SELECT *, CASE WHEN stored.log_expires_at <= now() THEN 0 ELSE stored.len END AS live_len
        FROM mrtr_logs AS stored WHERE key = asked.key LIMIT 1
    ) AS log ON log.expires_at > now() ORDER BY asked.number;
END $$;

-- A label's live records, from (from_rank, from_key) up to before to_rank, or from before that place down to to_rank.
CREATE FUNCTION mrtr_find(
    wanted bytea, is_descending boolean, from_rank bigint, from_key bytea, to_rank bigint, most int
) RETURNS TABLE (len bigint, nonce bigint, written_at timestamptz, card bytea, rank bigint, key bytea)
LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET enable_sort = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
#variable_conflict use_column
BEGIN
    RETURN QUERY SELECT CASE WHEN log_expires_at <= now() THEN 0 ELSE len END, nonce, written_at, card, rank, place.key
    FROM (
        (SELECT rank, key FROM mrtr_labels WHERE NOT is_descending
            AND label = wanted AND (rank, key) >= (from_rank, from_key) AND rank < to_rank ORDER BY rank, key)
        UNION ALL
        (SELECT rank, key FROM mrtr_labels WHERE is_descending
            AND label = wanted AND (rank, key) < (from_rank, from_key) AND rank >= to_rank ORDER BY rank DESC, key DESC)
    ) AS place, LATERAL (SELECT * FROM mrtr_logs WHERE key = place.key LIMIT 1) AS log
    WHERE expires_at > now() LIMIT most;
END $$;

-- Makes several writes in turn, and gives a row for each. An outcome is 0 for written, 1 for another epoch, 2 for a
-- conflict, 3 for too late, and 4 or more for a limit. Each write takes its count of the entries, labels and limits.
--
-- A limit's lock is held until the commit, and the next holder counts after that. This needs READ COMMITTED. The locks
-- and the keys come sorted, so that two calls cannot deadlock.
CREATE FUNCTION mrtr_write(
    locks bigint[], keys bytea[], epochs bytea[], expected_lens bigint[], expected_nonces bigint[],
    deadlines timestamptz[], positions bigint[], nonces bigint[], log_ttls float8[], ttls float8[], cards bytea[],
    entry_counts int[], all_entries bytea[],
    label_counts int[], all_labels bytea[], all_ranks bigint[],
    limit_counts int[], limit_labels bytea[], limits bigint[]
) RETURNS TABLE (outcome int, instant timestamptz, epoch bytea) LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan AS $$ DECLARE
    entries_used int := 0;
    labels_used int := 0;
    limits_used int := 0;
    -- What has yet to be added to the counts.
    changed bytea[] := '{}';
    changes int[] := '{}';
    old record;
    has_row boolean;
    old_len bigint;
    old_labels bytea[];
    new_len bigint;
    new_labels bytea[];
    new_ranks bigint[];
    added_labels bytea[];
    added_ranks bigint[];
    new_log_expiry timestamptz;
    new_expiry timestamptz;
    others bigint;
    pending bigint;
    at int;
BEGIN
    epoch := mrtr_epoch();
    PERFORM pg_advisory_xact_lock(each) FROM unnest(locks) AS each;
    FOR i IN 1..cardinality(keys) LOOP
        new_len := positions[i] + entry_counts[i];
        new_labels := all_labels[labels_used + 1 : labels_used + label_counts[i]];
        new_ranks := all_ranks[labels_used + 1 : labels_used + label_counts[i]];

        -- An absent record has no row to lock, so this goes round again if someone else creates it first.
        LOOP
            SELECT len, nonce, log_expires_at, expires_at, labels, ranks INTO old FROM mrtr_logs
            WHERE key = keys[i] FOR UPDATE;
            has_row := FOUND;
            instant := clock_timestamp();
            old_len := CASE WHEN least(old.log_expires_at, old.expires_at) > instant THEN old.len ELSE 0 END;
            outcome := CASE
                WHEN epochs[i] IS NOT NULL AND epochs[i] IS DISTINCT FROM epoch THEN 1
                WHEN expected_lens[i] <> old_len THEN 2
                WHEN expected_nonces[i] <> CASE WHEN old.expires_at > instant THEN old.nonce ELSE 0 END THEN 2
                WHEN instant > deadlines[i] THEN 3
                ELSE 0
            END;
            FOR j IN limits_used + 1 .. limits_used + limit_counts[i] LOOP
                EXIT WHEN outcome <> 0;
                pending := 0;
                FOREACH at IN ARRAY array_positions(changed, limit_labels[j]) LOOP
                    pending := pending + changes[at];
                END LOOP;
                -- The plain sum can only be too high, and is usually enough.
                SELECT coalesce(sum(records), 0) INTO others FROM mrtr_counts WHERE label = limit_labels[j];
                IF others + pending >= limits[j] THEN
                    SELECT mrtr_count(limit_labels[j], keys[i], instant) INTO others;
                    outcome := CASE WHEN others + pending >= limits[j] THEN 3 + j - limits_used ELSE 0 END;
                END IF;
            END LOOP;
            EXIT WHEN outcome <> 0;

            new_log_expiry := instant + make_interval(secs => log_ttls[i]);
            new_expiry := coalesce(instant + make_interval(secs => ttls[i]), 'infinity');
            IF new_len = 0 AND cards[i] IS NULL THEN
                DELETE FROM mrtr_logs WHERE key = keys[i] AND has_row;
                EXIT;
            ELSIF has_row THEN
                UPDATE mrtr_logs SET len = new_len, nonce = nonces[i], written_at = instant, card = cards[i],
                    log_expires_at = new_log_expiry, expires_at = new_expiry, labels = new_labels, ranks = new_ranks
                WHERE key = keys[i];
            ELSE
                INSERT INTO mrtr_logs (key, len, nonce, written_at, card, log_expires_at, expires_at, labels, ranks)
                VALUES (keys[i], new_len, nonces[i], instant, cards[i], new_log_expiry, new_expiry,
                    new_labels, new_ranks)
                ON CONFLICT DO NOTHING;
                CONTINUE WHEN NOT FOUND;
            END IF;

            IF old.len > new_len THEN
                DELETE FROM mrtr_entries WHERE key = keys[i] AND position >= new_len;
            END IF;
            IF entry_counts[i] > 0 THEN
                INSERT INTO mrtr_entries SELECT keys[i], positions[i] + number - 1, entry
                FROM unnest(all_entries[entries_used + 1 : entries_used + entry_counts[i]])
                    WITH ORDINALITY AS added (entry, number)
                ON CONFLICT (key, position) DO UPDATE SET entry = excluded.entry;
            END IF;

            old_labels := coalesce(old.labels, '{}');
            FOR j IN 1..cardinality(old_labels) LOOP
                at := array_position(new_labels, old_labels[j]);
                CONTINUE WHEN new_ranks[at] = old.ranks[j];
                DELETE FROM mrtr_labels WHERE label = old_labels[j] AND rank = old.ranks[j] AND key = keys[i];
                CONTINUE WHEN at IS NOT NULL;
                changed := array_append(changed, old_labels[j]);
                changes := array_append(changes, -1);
            END LOOP;
            added_labels := '{}';
            added_ranks := '{}';
            FOR j IN 1..label_counts[i] LOOP
                at := array_position(old_labels, new_labels[j]);
                CONTINUE WHEN old.ranks[at] = new_ranks[j];
                added_labels := array_append(added_labels, new_labels[j]);
                added_ranks := array_append(added_ranks, new_ranks[j]);
                CONTINUE WHEN at IS NOT NULL;
                changed := array_append(changed, new_labels[j]);
                changes := array_append(changes, 1);
            END LOOP;
            IF added_labels <> '{}' THEN
                INSERT INTO mrtr_labels SELECT *, keys[i] FROM unnest(added_labels, added_ranks);
            END IF;
            EXIT;
        END LOOP;

        RETURN NEXT;
        entries_used := entries_used + entry_counts[i];
        labels_used := labels_used + label_counts[i];
        limits_used := limits_used + limit_counts[i];
    END LOOP;
    IF changed <> '{}' THEN
        PERFORM mrtr_recount(changed, changes);
    END IF;
END $$;

-- Whoever could write logs can use what is new.
DO $$ DECLARE
    writer text;
BEGIN
    FOR writer IN SELECT DISTINCT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END
        FROM pg_class, aclexplode(coalesce(relacl, acldefault('r', relowner)))
        WHERE oid = 'mrtr_logs'::regclass AND privilege_type = 'INSERT'
    LOOP
        EXECUTE 'GRANT SELECT, INSERT, UPDATE, DELETE ON mrtr_labels, mrtr_counts TO ' || writer;
        EXECUTE 'GRANT EXECUTE ON FUNCTION mrtr_recount, mrtr_count, mrtr_epoch, mrtr_read, mrtr_find, mrtr_write TO '
            || writer;
    END LOOP;
END $$;
