-- What streams/health/ judges a stream by. Each `reason` is the name of a kind in core/reason.c.

-- Something that is so of a stream, or of one of its entities, until its keeper clears it.
CREATE TABLE conditions (
    stream_id text NOT NULL REFERENCES streams ON DELETE CASCADE,
    entity text,
    topic text NOT NULL,
    reason text NOT NULL,
    message text NOT NULL,
    since timestamptz NOT NULL DEFAULT now(),
    told boolean NOT NULL DEFAULT false,  -- to a person, as the answer to their command
    UNIQUE NULLS NOT DISTINCT (stream_id, entity, topic),
    FOREIGN KEY (stream_id, entity) REFERENCES entities ON DELETE CASCADE
);
INSERT INTO conditions (stream_id, topic, reason, message)
SELECT id, 'dispatch', 'failed', error FROM streams WHERE error IS NOT NULL
UNION ALL
SELECT id, 'follow', 'failed', log_error FROM streams WHERE log_error IS NOT NULL;

-- The health that was last logged. A stream with no row has always been ok.
CREATE TABLE announcements (
    stream_id text PRIMARY KEY REFERENCES streams ON DELETE CASCADE,
    health text NOT NULL,
    number bigint NOT NULL  -- counts the changes
);
CREATE INDEX ON announcements (stream_id) WHERE health <> 'ok';

-- When each crew last took a job, and since when it has done so without a standstill.
CREATE UNLOGGED TABLE takings (
    crew text PRIMARY KEY,
    taken_at timestamptz NOT NULL,
    moving_since timestamptz NOT NULL
);
CREATE FUNCTION standstill() RETURNS interval IMMUTABLE RETURN interval '35 s';

DROP VIEW stream_summaries;

ALTER TABLE streams
    DROP error,
    DROP log_error,
    ADD resumed_at timestamptz,
    ADD webhook_state_at timestamptz NOT NULL DEFAULT now();
CREATE INDEX ON streams (id) WHERE paused;
CREATE INDEX ON streams (id) WHERE webhook_open AND webhook_state <> 'active';
CREATE INDEX ON streams (id) WHERE definition ? 'freshness';

ALTER TABLE connections ADD lacks_tls boolean;  -- see streams/store/safeguards.h. NULL until it has been looked at
CREATE INDEX ON connections (id) WHERE lacks_tls;

ALTER TABLE workspace ADD held_since timestamptz NOT NULL DEFAULT now();

ALTER TABLE jobs
    ADD reason text,  -- of its error
    ADD failing_since timestamptz,  -- the first of the failures in a row
    ADD wasted_tries integer NOT NULL DEFAULT 0,  -- those of them whose work must be done again
    -- What it waits for. This holds only while the job is in hand under that fence.
    ADD wait_fence bigint,
    ADD wait_reason text,
    ADD wait_message text,
    ADD wait_allowed integer,  -- seconds that this wait may be expected to take
    ADD waiting_since timestamptz;
CREATE INDEX ON jobs (stream_id) WHERE failing_since IS NOT NULL;
CREATE INDEX ON jobs (stream_id) WHERE wait_fence IS NOT NULL;
CREATE INDEX ON jobs (stream_id) WHERE kind = 'parked-events';

ALTER TABLE runs
    ADD reason text,  -- of its error
    ADD longest_silence integer;  -- in seconds, if it had a long one

ALTER TABLE entities
    ADD reason text,  -- of its error
    ADD failing_since timestamptz NOT NULL DEFAULT now(),  -- means nothing unless it is failing
    ADD told boolean NOT NULL DEFAULT false,  -- a person asked for the run that failed
    ADD silences jsonb NOT NULL DEFAULT '{}',  -- for each kind of run, the longest in the last that succeeded
    ADD read_at timestamptz NOT NULL DEFAULT now(),  -- when its last successful read began, or else it was selected
    -- Rows rejected by its last whole read and since, and how many of them a person has dismissed.
    ADD rejects bigint NOT NULL DEFAULT 0,
    ADD rejects_dismissed bigint NOT NULL DEFAULT 0,
    ADD rejects_since timestamptz,
    ADD log_rejected_at timestamptz NOT NULL DEFAULT '-infinity',
    ADD drift_dismissed_at timestamptz NOT NULL DEFAULT '-infinity';
UPDATE entities SET failing_since = coalesce(failed_at, now()), read_at = coalesce(greatest(polled_at, backfilled_at), now()),
    rejects = total_rejected, rejects_since = CASE WHEN total_rejected > 0 THEN coalesce(succeeded_at, now()) END;
CREATE INDEX ON entities (stream_id) WHERE rejects > rejects_dismissed;
CREATE INDEX ON entities (stream_id, drifted_at) WHERE drifted_at > drift_dismissed_at;

ALTER TABLE inbox_numbers ADD dismissed bigint NOT NULL DEFAULT 0;  -- set-aside events up to this one have been looked at

ALTER TABLE logs ADD applied_until timestamptz;  -- what the source committed before this is in the destination

-- Carries a run's outcome to its entity. `covered` is the epoch that a success has read, and `whole` says that it
-- read every row.
DROP FUNCTION record_run_end;
CREATE FUNCTION record_run_end(run_id bigint, covered bigint, counted bigint, new_drift text, whole boolean) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    run runs;
    began_failing timestamptz;
BEGIN
    SELECT * INTO run FROM runs WHERE id = run_id;
    -- Comparing brings no rows, so it says nothing of how fresh or healthy the table is.
    IF run.kind IN ('verify', 'repair') AND covered = 0 THEN
        RETURN;
    END IF;
    -- Events that came while the table waited for its rebuild were set aside.
    IF EXISTS (SELECT FROM entities WHERE stream_id = run.stream_id AND name = run.entity AND rebuild AND epoch = covered) THEN
        PERFORM retry_events(run.stream_id, NULL);
    END IF;
    IF run.error IS NOT NULL THEN
        SELECT failing_since INTO began_failing FROM jobs
        WHERE stream_id = run.stream_id AND kind = run.kind AND subject = run.entity;
    END IF;
    UPDATE entities SET error = run.error, reason = run.reason, total_read = total_read + run.rows_read,
        total_written = total_written + run.rows_written, total_rejected = total_rejected + run.rows_rejected,
        failures = CASE WHEN run.error IS NULL THEN 0 ELSE failures + 1 END,
        failed_at = CASE WHEN run.error IS NULL THEN failed_at ELSE now() END,
        failing_since = CASE WHEN failing THEN failing_since ELSE coalesce(began_failing, now()) END,
        told = run.manual OR told AND failing,
        succeeded_at = CASE WHEN run.error IS NULL THEN now() ELSE succeeded_at END,
        silences = CASE WHEN run.error IS NULL
            THEN jsonb_strip_nulls(silences || jsonb_build_object(run.kind, run.longest_silence)) ELSE silences END,
        read_at = CASE WHEN epoch = covered THEN run.started_at ELSE read_at END,
        polled_at = CASE WHEN epoch = covered AND run.kind = 'poll' THEN now() ELSE polled_at END,
        backfilled_at = CASE WHEN epoch = covered AND run.kind = 'backfill' THEN now() ELSE backfilled_at END,
        backfilled_epoch = CASE WHEN epoch = covered THEN epoch ELSE backfilled_epoch END,
        gap = CASE WHEN epoch <> covered THEN gap END,
        -- A whole read meets again every row that is still at fault, unless the log rejected one behind it.
        rejects = run.rows_rejected + CASE WHEN whole AND log_rejected_at < run.started_at THEN 0 ELSE rejects END,
        rejects_dismissed = CASE WHEN whole AND log_rejected_at < run.started_at
            THEN least(rejects_dismissed, run.rows_rejected) ELSE rejects_dismissed END,
        rejects_since = CASE WHEN rejects > rejects_dismissed THEN rejects_since ELSE now() END,
        rebuild = rebuild AND epoch <> covered, table_rows = coalesce(counted, table_rows),
        drift = coalesce(new_drift, drift), drifted_at = CASE WHEN new_drift IS NULL THEN drifted_at ELSE now() END
    WHERE stream_id = run.stream_id AND name = run.entity;
END $$;

-- The jobs on which a stream's rows depend, with the topic and the entity of their findings.
CREATE VIEW delivering_jobs AS
SELECT *, CASE WHEN crew <> 'chores' THEN nullif(subject, '') END AS entity,
    CASE crew WHEN 'reads' THEN 'read' WHEN 'logs' THEN 'follow' WHEN 'chores' THEN 'dispatch' ELSE crew END AS topic
FROM jobs WHERE crew IN ('events', 'logs') OR kind IN ('poll', 'backfill', 'start', 'poll-due', 'resync-due');

-- The time up to which each entity is known to equal its source.
CREATE VIEW entity_currency AS
SELECT e.stream_id, e.name, CASE
    WHEN backfilled_at IS NULL AND NOT events_only THEN read_at
    -- While a table is out of the log, or has a gap, the log's progress is not its own.
    WHEN followed IS NOT NULL THEN greatest(read_at, least(
        (SELECT max(applied_until) FROM logs WHERE stream_id = s.id),
        CASE WHEN followed ? 'shape' AND gap IS NULL THEN now() ELSE succeeded_at END))
    WHEN webhook_open AND webhook_state = 'active' THEN least(
        (SELECT from_instant(received) FROM inbox WHERE stream_id = s.id COLLATE "C" AND error IS NOT NULL AND refused
         AND only_for = e.name ORDER BY inbox.id LIMIT 1),
        (SELECT from_instant(min(received)) FROM (VALUES (''), (e.name)) lines (line), LATERAL (
            SELECT received FROM inbox WHERE stream_id = s.id COLLATE "C" AND parked_for = line AND error IS NULL
            ORDER BY inbox.id LIMIT 1) oldest),
        now())
    WHEN events_only THEN webhook_state_at
    ELSE read_at END AS current_at
FROM entities e JOIN streams s ON s.id = e.stream_id WHERE NOT retired;

-- All that is recorded against each stream. streams/store/findings.h explains the columns. Every part is reached
-- through a partial index, so that streams which are well cost next to nothing.
CREATE VIEW findings (stream_id, entity, topic, reason, message, since, patience, is_wait) AS
SELECT stream_id, entity, topic, reason, message, since, CASE WHEN told THEN 0 END, false
FROM conditions c
WHERE (SELECT retired FROM entities WHERE stream_id = c.stream_id AND name = c.entity) IS NOT TRUE

UNION ALL  -- a read that has failed, or a gap in the log
SELECT stream_id, name, 'read', CASE WHEN missing THEN 'missing' ELSE coalesce(reason, 'failed') END,
    CASE WHEN missing THEN format('the source has no `%s`; make it there, or take it out of the flow', name) ELSE error END,
    failing_since, CASE WHEN told THEN 0 END, false
FROM entities WHERE failing

UNION ALL  -- a read or a drain that is being tried again. The other jobs keep conditions
SELECT stream_id, entity, topic, reason, error, failing_since, NULL, false
FROM delivering_jobs WHERE failing_since IS NOT NULL AND error IS NOT NULL AND crew IN ('reads', 'events')

UNION ALL  -- a job that is in hand, and waits. A read may be silent for twice as long as it was the last time
SELECT stream_id, entity, topic, wait_reason, wait_message, waiting_since,
    CASE WHEN wait_reason = 'stalled' THEN greatest(wait_allowed,
        2 * (SELECT (silences->kind)::integer FROM entities WHERE stream_id = j.stream_id AND name = j.entity),
        2 * (SELECT longest_silence FROM runs WHERE id = run_id)) END, true
FROM delivering_jobs j WHERE wait_fence = fence AND replica IS NOT NULL

UNION ALL  -- jobs that no worker has taken, unless they wait for other work of their own stream
SELECT stream_id, NULL, 'queue', CASE WHEN in_line THEN 'queued' ELSE 'no-worker' END,
    format(CASE WHEN in_line THEN 'its %s wait behind those of other streams' ELSE 'no worker takes its %s' END, crew),
    due, NULL, true
FROM (SELECT stream_id, crew, min(greatest(run_at, lease_until - interval '15 s')) AS first FROM delivering_jobs
      WHERE replica IS NULL AND run_at < now() - standstill() GROUP BY stream_id, crew) late,
    LATERAL (SELECT greatest(first, resumed_at) AS due FROM streams WHERE id = stream_id AND NOT paused OFFSET 0) stream,
    LATERAL (SELECT EXISTS (SELECT FROM takings WHERE crew = late.crew
        AND taken_at > now() - standstill() AND moving_since < due + standstill()) AS in_line) line
WHERE (SELECT true FROM jobs WHERE stream_id = late.stream_id AND crew = late.crew
       AND (replica IS NOT NULL OR kind = 'backfill' AND run_at > now()) LIMIT 1) IS NULL
  AND (crew <> 'reads' OR (SELECT true FROM entities WHERE stream_id = late.stream_id
       AND greatest(polled_at, backfilled_at, failed_at) > now() - standstill() LIMIT 1) IS NULL)

UNION ALL  -- webhooks that cannot arrive. A subscription that exists goes on while Weir tries to update it
SELECT id, NULL, 'webhook', CASE webhook_state WHEN 'needs-secret' THEN 'no-secret' ELSE 'no-subscription' END,
    webhook_note, webhook_state_at, CASE WHEN webhook_state = 'error' AND subscription_id IS NOT NULL THEN 20 END, false
FROM streams WHERE webhook_open AND webhook_state <> 'active'

UNION ALL  -- events that wait for a rebuild which nothing has queued, as in a flow with no schedule
SELECT stream_id, subject, 'rebuild', 'invalid', 'its events wait until its table is rebuilt; run `weir sync backfill`',
    from_instant(received), NULL, false
FROM jobs j, LATERAL (SELECT received FROM inbox WHERE stream_id = j.stream_id COLLATE "C" AND parked_for = subject
                      AND error IS NULL ORDER BY inbox.id LIMIT 1) oldest
WHERE kind = 'parked-events' AND (SELECT rebuild FROM entities WHERE stream_id = j.stream_id AND name = j.subject)
  AND (SELECT true FROM jobs WHERE stream_id = j.stream_id AND (kind = 'start' OR kind = 'backfill' AND subject = j.subject)
       LIMIT 1) IS NULL

UNION ALL
SELECT s.id, NULL, 'tls', 'unverified', format('connection `%s` sends its password to a server that is not verified', c.name),
    from_instant(c.revision), NULL, false
FROM connections c JOIN streams s ON c.id IN (source_id, destination_id) WHERE lacks_tls

UNION ALL  -- set-aside events
SELECT n.stream_id, NULL, 'inbox', 'set-aside',
    CASE events WHEN 1 THEN 'an event is' WHEN 1000 THEN '1,000 or more events are' ELSE events || ' events are' END || ' set aside',
    from_instant(first), NULL, false
FROM inbox_numbers n, LATERAL (
    SELECT count(*) AS events, min(received) AS first, max(id) AS newest FROM (
        SELECT id, received FROM inbox WHERE stream_id = n.stream_id COLLATE "C" AND error IS NOT NULL
        ORDER BY id DESC LIMIT 1000) latest) aside
WHERE events > 0 AND newest > dismissed

UNION ALL
SELECT stream_id, name, 'rejects', 'rejects', 'rows were rejected, and are in the destination''s `_weir_rejects`',
    rejects_since, NULL, false
FROM entities WHERE rejects > rejects_dismissed AND NOT retired

UNION ALL
SELECT stream_id, name, 'drift', 'schema-changed', drift, drifted_at, NULL, false
FROM entities WHERE drifted_at > drift_dismissed_at AND drifted_at > now() - interval '7 days' AND NOT retired

UNION ALL
SELECT id, NULL, 'guard', 'held', 'its change or teardown waits for approval, since ' || why, (SELECT held_since FROM workspace), NULL, false
FROM jsonb_each_text((SELECT held FROM workspace)) held (held_slug, why),
    LATERAL (SELECT id FROM streams WHERE slug COLLATE "C" = held_slug AND removed_at IS NULL OFFSET 0) stream

UNION ALL
SELECT id, name, 'freshness', 'stale', 'it has been behind its source for over ' || (definition->>'freshness'), late_at, NULL, false
FROM streams s, LATERAL (SELECT name, current_at + (s.definition->>'freshness')::interval AS late_at
                         FROM entity_currency WHERE stream_id = s.id OFFSET 0) currency
WHERE definition ? 'freshness' AND late_at < now();

-- These three keep their plans, which take longer to make than to run.

-- Those streams, each with the oldest `most` of each kind among its findings.
CREATE FUNCTION findings_of(ids text[], most integer)
RETURNS TABLE (id text, paused boolean, announced text, number bigint, now bigint, entity text, topic text, reason text,
               message text, since bigint, patience integer, is_wait boolean)
LANGUAGE plpgsql STABLE SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off
SET jit = off AS $$
BEGIN
    RETURN QUERY
    SELECT s.id, s.paused, a.health, a.number, to_instant(now()), NULL, NULL, NULL, NULL, NULL::bigint, NULL::integer, NULL::boolean
    FROM streams s LEFT JOIN LATERAL (SELECT * FROM announcements WHERE stream_id = s.id OFFSET 0) a ON true
    WHERE s.id = ANY (ids) AND removed_at IS NULL;
    RETURN QUERY
    SELECT f.stream_id, NULL::boolean, NULL, NULL::bigint, NULL::bigint, f.entity, f.topic, f.reason, f.message,
        to_instant(f.since), f.patience, f.is_wait
    FROM (SELECT *, row_number() OVER (PARTITION BY stream_id, g.reason ORDER BY g.patience > 0 IS TRUE, g.since, g.entity) AS place
          FROM findings g WHERE stream_id = ANY (ids)) f
    WHERE place <= most;
END $$;

-- The streams that have a finding of some other kind than those.
CREATE FUNCTION streams_with_findings(ignored text[]) RETURNS text[]
LANGUAGE plpgsql STABLE SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off
SET jit = off AS $$
BEGIN
    RETURN ARRAY(SELECT DISTINCT stream_id FROM findings WHERE reason <> ALL (ignored));
END $$;

-- Every stream that may be unwell, or other than it was last announced.
CREATE FUNCTION streams_to_judge() RETURNS text[]
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $$
BEGIN
    RETURN streams_with_findings('{}') || ARRAY(
        SELECT id FROM ((SELECT id, 'paused' FROM streams WHERE paused)
                        UNION ALL (SELECT stream_id, health FROM announcements WHERE health <> 'ok')) either (id, health)
        GROUP BY id HAVING count(*) FILTER (WHERE health = 'paused') <> 2);
END $$;

-- `state` is what it is unless the stream is failing.
CREATE VIEW stream_summaries AS
SELECT s.id, s.slug, coalesce(s.definition->>'name', s.slug) AS name, s.definition, 'cdc' AS engine,
    CASE WHEN s.paused THEN 'paused'
         WHEN (SELECT count(*) FROM jobs WHERE stream_id = s.id AND (kind = 'start' OR crew = 'reads')) > 0 THEN 'running'
         WHEN s.webhook_open OR (s.definition->'live.log')::boolean OR due.at IS NOT NULL THEN 'active'
         ELSE 'idle' END AS state,
    (SELECT json_build_object('kind', coalesce(s.definition->>'source.type', 'connector'), 'connectionId', id,
                              'name', name, 'connector', connector)
     FROM connections WHERE id = s.source_id) AS source,
    (SELECT json_build_object('connectionId', id, 'name', name, 'type', connector,
                              'schema', s.definition->'destination.table.schema')
     FROM connections WHERE id = s.destination_id) AS destination,
    e.succeeded_at AS "lastSuccessAt", e.polled_at AS "lastPollAt", e.backfilled_at AS "lastResyncAt",
    due.at AS "nextRunAt"
FROM streams s LEFT JOIN LATERAL (SELECT * FROM entity_rollups WHERE stream_id = s.id OFFSET 0) e ON true,
    LATERAL (SELECT min(due_at) AS at FROM (SELECT due_at FROM schedules WHERE stream_id = s.id OFFSET 0) own) due
WHERE s.removed_at IS NULL;
