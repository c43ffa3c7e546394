-- What the statements on jobs need to know of each kind. Every controller copies it from streams/queue/kinds.c as it
-- starts. streams/store/job_kinds.h explains the columns.
CREATE TABLE job_kinds (
    name text PRIMARY KEY,
    crew text NOT NULL,
    compares boolean NOT NULL,
    runs_while_paused boolean NOT NULL,
    promised boolean NOT NULL,
    before_teardown boolean NOT NULL,
    ends_with_stream boolean NOT NULL
);

ALTER TABLE jobs
    ALTER crew DROP EXPRESSION,
    ADD gives_way boolean NOT NULL DEFAULT false,  -- a failed backfill that its entity's other reads do not wait for
    ADD forced boolean NOT NULL DEFAULT false,  -- a person has allowed it to remove most or all rows
    ADD slow_side text CHECK (slow_side IN ('source', 'destination'));  -- what a slow job in hand waits for

UPDATE jobs SET forced = confirmed;

CREATE FUNCTION set_crew() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.crew := (SELECT crew FROM job_kinds WHERE name = NEW.kind);
    RETURN NEW;
END $$;
CREATE TRIGGER set_crew BEFORE INSERT ON jobs FOR EACH ROW EXECUTE FUNCTION set_crew();

-- Queues a read, or joins the one that is queued or running. Returns its run, or NULL if there is nothing to read.
CREATE OR REPLACE FUNCTION queue_read(stream text, entity_name text, wanted text, by_hand boolean) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    entity entities;
    job jobs;
    forces boolean := by_hand AND wanted LIKE 'forced-%';
    confirms boolean := forces OR by_hand AND wanted = 'backfill';
    verifies boolean;
    loaded boolean;
    run bigint;
BEGIN
    wanted := replace(wanted, 'forced-', '');
    verifies := EXISTS (SELECT FROM job_kinds WHERE name = wanted AND compares);
    SELECT * INTO entity FROM entities
    WHERE stream_id = stream AND name = entity_name AND NOT retired AND NOT events_only FOR UPDATE;
    loaded := entity.backfilled_epoch IS NOT DISTINCT FROM entity.epoch;
    IF NOT FOUND OR (wanted = 'first' AND loaded) THEN
        RETURN NULL;
    END IF;
    -- A comparison waits for a failing load's next try, and no longer. So that try is now.
    IF verifies THEN
        UPDATE jobs SET run_at = least(run_at, now())
        WHERE stream_id = stream AND kind = 'backfill' AND subject = entity_name AND NOT gives_way;
    END IF;
    SELECT * INTO job FROM jobs
    WHERE stream_id = stream AND subject = entity_name
      AND (kind = wanted OR kind = 'backfill' AND NOT verifies AND NOT (gives_way AND loaded))
    ORDER BY kind LIMIT 1 FOR UPDATE;
    run := job.run_id;
    IF run IS NULL THEN
        wanted := coalesce(job.kind, CASE WHEN verifies OR wanted = 'poll' AND loaded THEN wanted ELSE 'backfill' END);
        INSERT INTO runs (stream_id, entity, kind, manual) VALUES (stream, entity_name, wanted, by_hand)
        RETURNING id INTO run;
    END IF;
    IF job.id IS NULL THEN
        INSERT INTO jobs (stream_id, kind, subject, run_id, confirmed, forced)
        VALUES (stream, wanted, entity_name, run, confirms, forces);
    ELSIF job.replica IS NULL THEN
        -- What a failed run has read may be old by now, so a new one does not go on from it. A job with a new id starts over.
        -- A first load goes on all the same, and so does a resync that only a tick has joined.
        UPDATE jobs SET id = CASE WHEN job.run_id IS NULL AND loaded AND (by_hand OR kind = 'poll') THEN fresh_number() ELSE id END,
            run_id = run, run_at = least(run_at, now()), confirmed = confirmed OR confirms, gives_way = false,
            forced = forced OR forces, failures = CASE WHEN by_hand THEN 0 ELSE failures END
        WHERE id = job.id;
    ELSIF confirms THEN
        -- Its worker does not know. job_settle() has the job done again if that made a difference.
        UPDATE jobs SET confirmed = true, forced = forced OR forces WHERE id = job.id;
    END IF;
    PERFORM pg_notify('weir', 'reads');
    RETURN run;
END $$;

-- The jobs that a crew has in hand. `slow_on` is the connection that a slow one waits for.
CREATE VIEW jobs_in_hand AS
SELECT id, crew, stream_id, replica, failures, source_id, destination_id, now() - from_instant(fence) AS held_for,
    CASE slow_side WHEN 'source' THEN source_id WHEN 'destination' THEN destination_id END AS slow_on
FROM jobs, LATERAL (SELECT source_id, destination_id FROM streams WHERE id = stream_id OFFSET 0) stream
WHERE replica IS NOT NULL;

-- Puts back in the queue the newest slow read of a stream that has several on one of those connections, if another
-- stream has been waiting for that connection and has no read in hand.
CREATE FUNCTION make_room(full_connections text[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    WITH slow AS (
        SELECT id, stream_id, slow_on, held_for, row_number() OVER (PARTITION BY stream_id, slow_on ORDER BY held_for DESC) AS place
        FROM jobs_in_hand WHERE crew = 'reads' AND slow_on = ANY (full_connections)),
    released AS (
        UPDATE jobs SET replica = NULL, run_at = now() WHERE id = (
            SELECT id FROM slow WHERE place > 1 AND EXISTS (
                SELECT FROM jobs waiting WHERE crew = 'reads' AND replica IS NULL AND failures = 0 AND run_at < now() - interval '10 s'
                  AND stream_id NOT IN (SELECT stream_id FROM jobs_in_hand WHERE crew = 'reads')
                  AND (SELECT NOT paused AND slow_on IN (source_id, destination_id) FROM streams WHERE id = waiting.stream_id))
            ORDER BY held_for LIMIT 1) AND replica IS NOT NULL AND fence < to_instant(now() - interval '10 s')
        RETURNING run_id)
    UPDATE runs SET state = 'queued' WHERE id IN (TABLE released);
    IF FOUND THEN
        PERFORM pg_notify('weir', 'leases'), pg_notify('weir', 'reads');
    END IF;
END $$;

-- Hands a replica the next job that it may do. streams/queue/workers.h explains the limits. NULL is no limit.
DROP FUNCTION claim_job;
CREATE FUNCTION claim_job(for_crew text, for_replica integer, lease interval, workers integer, per_connection integer,
                          per_workspace integer)
RETURNS SETOF jobs LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    reads boolean := for_crew = 'reads';
    job jobs;
    in_hand bigint;
    is_relief boolean;  -- the replica has as many jobs in hand as it has workers, and some of them are slow
    has_retry boolean;
    full_connections text[];  -- at their limit
    relieved_connections text[];  -- they would be, but that some of their jobs wait for the other side
    unproven_pairs text[];  -- a source and a destination with two slow jobs, or one that is too new to tell
    busy_streams text[];  -- they have kept more than one worker for a while
    fairly boolean;
BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('weir claims'), hashtext(for_crew));
    WITH held AS MATERIALIZED (SELECT * FROM jobs_in_hand WHERE crew = for_crew),
    uses AS (
        SELECT used, count(*) AS total, count(*) FILTER (WHERE coalesce(slow_on, used) = used) AS counted
        FROM held, unnest(ARRAY[source_id, nullif(destination_id, source_id)]) used WHERE used IS NOT NULL GROUP BY used)
    SELECT count(*), count(*) FILTER (WHERE replica = for_replica) >= workers IS TRUE, bool_or(failures > 0) IS TRUE,
        ARRAY(SELECT used FROM uses WHERE counted >= per_connection),
        ARRAY(SELECT used FROM uses WHERE total >= per_connection),
        ARRAY(SELECT ARRAY[source_id, destination_id]::text FROM held WHERE reads GROUP BY source_id, destination_id
              HAVING count(slow_on) > 1 OR bool_or(slow_on IS NULL AND held_for < '5 s')),
        ARRAY(SELECT stream_id FROM held WHERE held_for > '0.5 s' GROUP BY stream_id HAVING count(*) > 1)
    INTO in_hand, is_relief, has_retry, full_connections, relieved_connections, unproven_pairs, busy_streams FROM held;
    IF in_hand >= per_workspace THEN
        RETURN;
    END IF;
    IF NOT reads AND NOT is_relief THEN
        full_connections := '{}';
    END IF;
    -- Jobs go in the order in which they fell due. But a stream with a hundred locked tables would then keep every
    -- worker for minutes, a short wait at a time. So busy streams, and all retries but one, let the others go first.
    FOREACH fairly IN ARRAY CASE WHEN has_retry OR busy_streams <> '{}' THEN '{t,f}' ELSE '{f}' END::boolean[] LOOP
        SELECT * INTO job FROM jobs waiting
        WHERE crew = for_crew AND replica IS NULL AND run_at <= now()
          AND NOT (fairly AND (stream_id = ANY (busy_streams) OR has_retry AND failures > 0))
          AND (SELECT (NOT paused OR removed_at IS NOT NULL OR (SELECT runs_while_paused FROM job_kinds WHERE name = kind))
                      AND NOT ARRAY[source_id, destination_id] && full_connections
                      AND NOT ((is_relief OR ARRAY[source_id, destination_id] && relieved_connections)
                               AND ARRAY[source_id, destination_id]::text = ANY (unproven_pairs))
               FROM streams WHERE id = waiting.stream_id)
          -- An entity has one read in hand at a time, and a stream one job of each other crew.
          AND (stream_id, CASE WHEN reads THEN subject ELSE '' END) NOT IN (
              SELECT stream_id, CASE WHEN reads THEN subject ELSE '' END FROM jobs
              WHERE replica IS NOT NULL AND crew = for_crew)
          -- Other reads wait for a backfill. They share one checkpoint, so taking turns they would each start over for ever.
          AND (NOT reads OR kind = 'backfill' OR (SELECT count(*) FROM jobs
               WHERE stream_id = waiting.stream_id AND kind = 'backfill' AND subject = waiting.subject AND NOT gives_way) = 0)
        ORDER BY run_at LIMIT 1 FOR UPDATE SKIP LOCKED;
        EXIT WHEN FOUND;
    END LOOP;
    IF job.id IS NULL THEN
        IF reads AND full_connections <> '{}' THEN
            PERFORM make_room(full_connections);
        END IF;
        RETURN;
    END IF;
    IF reads AND job.run_id IS NULL THEN
        INSERT INTO runs (stream_id, entity, kind, manual) VALUES (job.stream_id, job.subject, job.kind, false)
        RETURNING id INTO job.run_id;
    END IF;
    UPDATE runs SET state = 'running', started_at = coalesce(started_at, clock_timestamp()) WHERE id = job.run_id;
    -- Fences come from the clock, so they keep rising even after this database is restored from a backup.
    RETURN QUERY UPDATE jobs SET replica = for_replica, lease_until = clock_timestamp() + lease, again = false,
        gives_way = false, slow_side = NULL, run_id = job.run_id, fence = greatest(fence + 1, to_instant(clock_timestamp()))
    WHERE id = job.id RETURNING *;
END $$;

-- Release 0.1.0 gave up on these.
INSERT INTO jobs (stream_id, kind, subject, failures, error)
SELECT id, 'subscribe', '', 1, webhook_note FROM streams WHERE removed_at IS NULL AND webhook_open AND webhook_state = 'error'
UNION ALL
SELECT id, 'start', '', 1, error FROM streams WHERE removed_at IS NULL AND error IS NOT NULL
UNION ALL
SELECT id, CASE WHEN backfilled_epoch = epoch THEN 'poll' ELSE 'backfill' END, name, 1, e.error
FROM entities e JOIN streams ON id = stream_id
WHERE removed_at IS NULL AND e.error IS NOT NULL AND NOT retired AND NOT events_only
  AND (id, name) NOT IN (SELECT stream_id, subject FROM jobs WHERE crew = 'reads')
ON CONFLICT DO NOTHING;

-- streams/store/inbox.h explains parked and refused events.
ALTER TABLE inbox
    ADD parked_for text NOT NULL DEFAULT '',  -- the entity whose table it waits for
    ADD only_for text,  -- the one entity that still lacks it
    ADD refused boolean NOT NULL DEFAULT false;  -- it was set aside with its whole group, and is tried again by itself
DROP INDEX inbox_stream_id_id_idx;
CREATE INDEX ON inbox (stream_id, parked_for, id) WHERE error IS NULL;

-- The inbox swings between empty and huge, so its statistics are never to be believed: these two always go by
-- its index. Events that are tried again are not taken with fresh ones, which would be refused with them.
DROP FUNCTION take_events;
CREATE FUNCTION take_events(stream text, parked text, after bigint, most integer, most_bytes integer)
RETURNS TABLE (id bigint, event_id text, received bigint, body bytea, only_for text)
LANGUAGE sql SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off AS $$
    SELECT id, event_id, received, body, only_for FROM (
        SELECT *, sum(octet_length(body)) OVER so_far - octet_length(body) AS before,
            count(only_for) OVER so_far IN (0, count(*) OVER so_far) AS alike
        FROM inbox WHERE stream_id = stream AND parked_for = parked AND error IS NULL AND id > after
        WINDOW so_far AS (ORDER BY id ROWS UNBOUNDED PRECEDING) ORDER BY id LIMIT most) waiting
    WHERE before < most_bytes AND alike
$$;

-- Takes `numbers` out of the inbox, and puts back a row for each of `leftovers`. One with an error is set aside, for its
-- entity or else for all. One without is parked. Only the job's holder may leave anything over.
DROP FUNCTION settle_events;
CREATE FUNCTION settle_events(stream text, parked text, numbers bigint[], leftovers json, held_fence bigint) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $$
BEGIN
    IF json_array_length(leftovers) = 0 THEN
        DELETE FROM inbox WHERE stream_id = stream AND parked_for = parked AND error IS NULL AND id = ANY (numbers);
        RETURN;
    END IF;
    PERFORM FROM jobs WHERE stream_id = stream AND fence = held_fence AND replica IS NOT NULL FOR KEY SHARE;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    WITH gone AS (
        DELETE FROM inbox WHERE stream_id = stream AND parked_for = parked AND error IS NULL AND id = ANY (numbers) RETURNING *),
    kept AS (
        INSERT INTO inbox (stream_id, id, event_id, received, body, error, only_for, parked_for, refused)
        SELECT stream_id, id, event_id, received, body, leftover.error, coalesce(entity, only_for),
            CASE WHEN leftover.error IS NULL THEN entity ELSE '' END, leftover.error IS NOT NULL AND entity IS NOT NULL
        FROM gone JOIN json_to_recordset(leftovers) AS leftover (id bigint, entity text, error text) USING (id)
        RETURNING received, refused)
    -- The older that refused events are, the longer until their next try.
    INSERT INTO jobs (stream_id, kind, failures, run_at)
    SELECT stream, 'retry-events', 1, now() + least(interval '15 s' + (now() - from_instant(min(received))) / 10, '15 min')
    FROM kept WHERE refused AND (SELECT removed_at IS NULL FROM streams WHERE streams.id = stream) HAVING count(*) > 0
    ON CONFLICT (stream_id, kind, subject) DO UPDATE SET again = true WHERE jobs.replica IS NOT NULL;
END $$;

-- Queues again one set-aside event, or with NULL all. Returns how many. They get new numbers, since the
-- destination is past their old ones. Unless `only_refused`, parked events get their next try now as well.
DROP FUNCTION retry_events;
CREATE FUNCTION retry_events(stream text, event text, only_refused boolean DEFAULT false) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    chosen tid[] := ARRAY(SELECT ctid FROM inbox WHERE stream_id = stream AND error IS NOT NULL
                          AND event_id = coalesce(event, event_id) AND (refused OR NOT only_refused) ORDER BY id);
    before bigint := number_events(stream, cardinality(chosen));
    retried bigint;
BEGIN
    UPDATE inbox SET error = NULL, refused = false, id = before + place FROM unnest(chosen) WITH ORDINALITY old (address, place)
    WHERE inbox.ctid = address AND stream_id = stream AND error IS NOT NULL;
    GET DIAGNOSTICS retried = ROW_COUNT;
    INSERT INTO jobs (stream_id, kind) SELECT stream, 'events' WHERE retried > 0
    ON CONFLICT (stream_id, kind, subject) DO UPDATE SET again = true, run_at = now();
    UPDATE jobs SET run_at = now() WHERE stream_id = stream AND kind = 'parked-events' AND NOT only_refused;
    PERFORM pg_notify('weir', 'events');
    RETURN retried;
END $$;

-- Release 0.1.0 could leave these behind when the rebuild ended.
WITH marked AS (UPDATE inbox SET refused = true WHERE error LIKE 'it is tried again once a backfill has rebuilt%' RETURNING stream_id)
INSERT INTO jobs (stream_id, kind) SELECT id, 'retry-events' FROM streams WHERE id IN (TABLE marked) AND removed_at IS NULL;
