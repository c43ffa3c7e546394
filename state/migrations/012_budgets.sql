-- Paces the streams whose destination bills for its work. streams/run/pace.h explains the rules. Amounts are dollars.

CREATE TABLE budgets (
    stream_id text PRIMARY KEY REFERENCES streams ON DELETE CASCADE,
    daily float8,  -- NULL for no limit
    balance float8 NOT NULL DEFAULT 0,  -- at `as_of`. Below 0 it is a debt
    as_of timestamptz NOT NULL DEFAULT clock_timestamp(),
    charged float8 NOT NULL DEFAULT 0  -- all that was ever taken from the balance
);

-- All that was billed, charged or not, in each of the last 24 hours.
CREATE TABLE spending (
    stream_id text REFERENCES streams ON DELETE CASCADE,
    hour timestamptz,
    dollars float8 NOT NULL,
    PRIMARY KEY (stream_id, hour)
);

ALTER TABLE jobs
    -- While it waits for the budget: the `charged` that must be paid off, since when it is behind, and when it may go.
    ADD budget_mark float8,
    ADD budget_since timestamptz,
    ADD budget_until timestamptz,
    ADD excused_run bigint,  -- a person has joined this run
    ADD hurries_until timestamptz,  -- it waits for the stream's events
    ADD hurries_free boolean,  -- and is not charged itself
    ADD first_fence bigint;  -- under this fence, the stream's events wait for it

-- Brings the balance up to date, and locks it. It saves up no more than an hour's worth.
CREATE FUNCTION refill_budget(stream text) RETURNS budgets LANGUAGE sql AS $$
    INSERT INTO budgets AS b (stream_id) VALUES (stream) ON CONFLICT (stream_id) DO UPDATE SET as_of = clock_timestamp(),
        balance = coalesce(least(b.daily / 24,
            b.balance + b.daily * greatest(extract(epoch FROM clock_timestamp() - b.as_of), 0) / 86400), 0)
    RETURNING *
$$;

CREATE FUNCTION spend(stream text, amount float8, is_charged boolean) RETURNS void LANGUAGE sql AS $$
    SELECT refill_budget(stream);
    UPDATE budgets SET balance = balance - amount, charged = charged + amount
    WHERE stream_id = stream AND is_charged AND daily IS NOT NULL;
    INSERT INTO spending VALUES (stream, date_trunc('hour', now()), amount)
    ON CONFLICT (stream_id, hour) DO UPDATE SET dollars = spending.dollars + amount;
    DELETE FROM spending WHERE stream_id = stream AND hour <= now() - interval '1 day';
$$;

-- A run that a person asked for, or the load that an applied plan promised. But a load that keeps failing is billed
-- for each try, and one that mends a gap may be needed any number of times.
CREATE FUNCTION is_excused(job jobs) RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT (job.excused_run = job.run_id OR (SELECT manual FROM runs WHERE id = job.run_id)
        OR job.failures <= 3 AND (SELECT backfilled_epoch IS DISTINCT FROM epoch AND (gap IS NULL OR backfilled_epoch IS NULL)
                                  FROM entities WHERE stream_id = job.stream_id AND name = job.subject)) IS TRUE
$$;

-- Says whether a job in hand must wait, and with `puts_back` then queues it for the time when it may go. It stays as
-- failed as it was. `longest` is the longest that any of the stream's jobs is to have been behind. `log_limit` is
-- NULL but for a follower.
CREATE FUNCTION ask_budget(job_id bigint, held_fence bigint, wanted float8, behind interval, puts_back boolean,
                           is_quick_retry boolean, log_limit bigint,
                           OUT waits boolean, OUT is_charged boolean, OUT longest interval)
LANGUAGE plpgsql AS $$
DECLARE
    job jobs;
    budget budgets;
    is_hurried boolean := false;
    gives_way boolean := false;
    owed float8;
    until timestamptz;
BEGIN
    SELECT * INTO job FROM jobs WHERE id = job_id AND fence = held_fence AND replica IS NOT NULL FOR NO KEY UPDATE;
    IF NOT FOUND THEN
        waits := true;
        RETURN;
    END IF;
    budget := refill_budget(job.stream_id);
    IF budget.daily IS DISTINCT FROM wanted THEN
        UPDATE budgets SET daily = wanted, balance = CASE WHEN daily IS NULL THEN wanted / 24 ELSE balance END
        WHERE stream_id = job.stream_id RETURNING * INTO budget;
    END IF;
    IF job.run_id IS NULL THEN
        SELECT bool_or(hurries_until > now()) IS TRUE, bool_or(hurries_until > now() AND hurries_free) IS NOT TRUE,
            bool_or(first_fence = fence) IS TRUE
        INTO is_hurried, is_charged, gives_way FROM jobs WHERE stream_id = job.stream_id AND replica IS NOT NULL;
    ELSE
        is_charged := NOT is_excused(job);
    END IF;
    -- Of the stream's debt, a job waits only for the part that was there when it first asked.
    owed := -budget.balance - (budget.charged - coalesce(job.budget_mark, budget.charged));
    -- A job that had its turn and met a hiccup has another, unless such tries have run up three hours' worth.
    IF is_quick_retry AND job.budget_mark IS NULL AND owed < wanted / 8 THEN
        owed := 0;
    END IF;
    IF owed > 0 AND is_charged AND NOT is_hurried THEN
        until := budget.as_of + least(owed / wanted, 36500) * interval '1 day';
    END IF;
    IF until IS NOT NULL AND log_limit IS NOT NULL THEN
        -- The source's disk comes before the budget, and a log that waits its turn must not lose its slot.
        IF EXISTS (SELECT FROM logs WHERE stream_id = job.stream_id AND retained_bytes > log_limit) THEN
            until := least(until, coalesce(job.budget_since, now() - behind) + interval '1 h');
            until := CASE WHEN until > now() THEN until END;
        END IF;
        UPDATE logs SET advanced_at = now() WHERE stream_id = job.stream_id AND advanced_at < now() - interval '1 min';
        -- A failure during this wait was the source's, and that has sent changes again.
        DELETE FROM conditions WHERE stream_id = job.stream_id AND topic = 'follow' AND entity IS NULL AND since > job.budget_since;
    END IF;
    IF wanted IS NULL OR until IS NULL THEN
        until := NULL;
        UPDATE jobs SET budget_mark = NULL, budget_since = NULL, budget_until = NULL
        WHERE id = job.id AND budget_mark IS NOT NULL;
        UPDATE runs SET activity = NULL WHERE id = job.run_id AND job.budget_mark IS NOT NULL;
    ELSE
        UPDATE jobs SET budget_mark = coalesce(budget_mark, budget.charged), budget_until = until,
            budget_since = coalesce(budget_since, now() - behind)
        WHERE id = job.id;
    END IF;
    waits := until IS NOT NULL OR gives_way AND NOT is_hurried;
    IF waits AND puts_back THEN
        UPDATE jobs SET replica = NULL, run_at = coalesce(until, clock_timestamp() + interval '0.5 s') WHERE id = job.id;
        UPDATE runs SET state = 'queued', activity = 'waiting for the budget' WHERE id = job.run_id;
    END IF;
    longest := (SELECT max(budget_until - budget_since) FROM jobs WHERE stream_id = job.stream_id);
END $$;

-- Has the stream's jobs that wait for the budget ask again.
CREATE FUNCTION wake_paced(stream text, with_reads boolean) RETURNS void LANGUAGE sql AS $$
    WITH due AS (
        UPDATE jobs SET run_at = now() WHERE id IN (
            SELECT id FROM jobs WHERE stream_id = stream AND budget_mark IS NOT NULL AND replica IS NULL AND run_at > now()
                AND (with_reads OR crew <> 'reads') FOR NO KEY UPDATE SKIP LOCKED)
        RETURNING crew)
    SELECT pg_notify('weir', crew) FROM due GROUP BY crew
$$;

-- A changed flow may have another budget, and a removed one waits for none.
CREATE FUNCTION reconsider_budget() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM wake_paced(NEW.id, true);
    IF NEW.destination_id IS DISTINCT FROM OLD.destination_id THEN
        DELETE FROM budgets WHERE stream_id = NEW.id;
        DELETE FROM conditions WHERE stream_id = NEW.id AND topic = 'budget';
        UPDATE jobs SET budget_mark = NULL, budget_since = NULL, budget_until = NULL
        WHERE stream_id = NEW.id AND budget_mark IS NOT NULL;
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER reconsider_budget AFTER UPDATE OF definition, destination_id, removed_at ON streams
FOR EACH ROW EXECUTE FUNCTION reconsider_budget();
