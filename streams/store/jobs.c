#include "streams/store/jobs.h"

void job_free(Job *job)
{
    g_free(job->stream_id);
    g_free(job->kind);
    g_free(job->subject);
    g_free(job->drift);
    g_free(job);
}

gboolean job_verifies(const char *kind)
{
    return g_str_equal(kind, "verify") || g_str_equal(kind, "repair");
}

gboolean job_claim(Store *store, const char *crew, gint32 replica, guint per_connection, Job **job,
                   GError **error)
{
    g_autoptr(PGresult) row = pool_query(
        store->state,
        "SELECT id, fence, stream_id, kind, subject, run_id, confirmed, failures, "
        "to_instant(asked_at), " PG_SKIP_FLUSH " FROM claim_job($1, $2, $3::int * interval '1 s', $4)",
        PG_ARGS(crew, PG_INT(replica), PG_INT(LEASE_SECONDS), PG_INT(per_connection)), error);
    *job = NULL;
    if (!row || PQntuples(row) == 0)
        return row != NULL;
    *job = g_new0(Job, 1);
    **job = (Job){
        .id = pg_int(row, 0, 0),
        .fence = pg_int(row, 0, 1),
        .stream_id = g_strdup(pg_text(row, 0, 2)),
        .kind = g_strdup(pg_text(row, 0, 3)),
        .subject = g_strdup(pg_text(row, 0, 4)),
        .run_id = pg_int(row, 0, 5),
        .confirmed = pg_flag(row, 0, 6),
        .failures = pg_int(row, 0, 7),
        .asked = pg_int(row, 0, 8),
        .table_rows = -1,
    };
    return TRUE;
}

static gboolean settle_run(Pg *pg, const Job *job, const JobOutcome *outcome, GError **error)
{
    const RunCounts *counts = &job->counts;
    return pg_run(
               pg,
               "UPDATE runs SET state = $2, error = $3, reason = $9, activity = NULL, rows_read = $5, rows_written = $6,"
               " rows_deleted = $7, rows_rejected = $8, finished_at = CASE WHEN $4 THEN clock_timestamp() END"
               " WHERE id = $1",
               PG_ARGS(PG_INT(job->run_id), outcome->run_state, outcome->error, PG_BOOL(outcome->run_ends),
                       PG_INT(counts->rows_read), PG_INT(counts->written), PG_INT(counts->deleted),
                       PG_INT(counts->rejected), reason_name(outcome->reason)),
               error) &&
           (!outcome->run_ends ||
            pg_run(pg, "SELECT record_run_end($1, $2, nullif($3::bigint, -1), $4)",
                   PG_ARGS(PG_INT(job->run_id), PG_INT(job->epoch), PG_INT(job->table_rows), job->drift),
                   error));
}

/* Rows are locked in the order in which reads are queued: the entity, then the job. */
static PGresult *lock_job(Pg *pg, const Job *job, GError **error)
{
    return pg_query(pg,
                    "SELECT again, " PG_SKIP_FLUSH " FROM jobs"
                    " WHERE (SELECT count(*) FROM (SELECT FROM entities WHERE stream_id = $3"
                    " AND name = $4 FOR UPDATE) entity) >= 0"
                    " AND id = $1 AND fence = $2 AND replica IS NOT NULL FOR UPDATE",
                    PG_ARGS(PG_INT(job->id), PG_INT(job->fence), job->stream_id, job->subject), error);
}

static gboolean queue_again(Pg *pg, const Job *job, const JobOutcome *outcome, GError **error)
{
    return pg_run(pg,
                  "UPDATE jobs SET replica = NULL, failures = $2, error = $3, reason = $6,"
                  " failing_since = CASE WHEN $3::text IS NULL THEN NULL WHEN $7 THEN now()"
                  "  ELSE coalesce(failing_since, now()) END,"
                  " run_id = CASE WHEN NOT $5 THEN run_id END,"
                  " run_at = clock_timestamp() + $4::bigint * interval '1 us' WHERE id = $1",
                  PG_ARGS(PG_INT(job->id), PG_INT(outcome->failures), outcome->error, PG_INT(outcome->wait),
                          PG_BOOL(outcome->run_ends), reason_name(outcome->reason), PG_BOOL(job->progressed)),
                  error);
}

static gboolean delete_job(Pg *pg, const Job *job, GError **error)
{
    return pg_run(pg, "DELETE FROM jobs WHERE id = $1", PG_ARGS(PG_INT(job->id)), error);
}

gboolean job_settle(Store *store, const Job *job, const JobOutcome *outcome, GError **error)
{
    g_auto(Session) session = pool_transaction(store->state, error);
    g_autoptr(PGresult) held = session.pg ? lock_job(session.pg, job, error) : NULL;
    if (!held || PQntuples(held) == 0)
        return held != NULL;
    gboolean was_asked_again = pg_flag(held, 0, 0);
    gboolean ok = outcome->stays || was_asked_again ? queue_again(session.pg, job, outcome, error)
                                                    : delete_job(session.pg, job, error);
    if (ok && job->run_id)
        ok = settle_run(session.pg, job, outcome, error);
    return ok && pg_end(session.pg, TRUE, error);
}

gboolean job_is_held(Store *store, const char *stream_id, gint64 fence)
{
    g_autoptr(PGresult) job = pool_query(
        store->state, "SELECT FROM jobs WHERE stream_id = $1 AND fence = $2 AND replica IS NOT NULL",
        PG_ARGS(stream_id, PG_INT(fence)), NULL);
    return !job || PQntuples(job) > 0;
}

gboolean job_ask(Store *store, const char *stream_id, const char *kind, GError **error)
{
    return pool_run(
        store->state,
        "INSERT INTO jobs (stream_id, kind) VALUES ($1, $2) ON CONFLICT (stream_id, kind, subject)"
        " DO UPDATE SET again = true, run_at = now() RETURNING pg_notify('weir', crew)",
        PG_ARGS(stream_id, kind), error);
}

json_t *jobs_queue_reads(Store *store, const char *stream_id, const json_t *entities, const char *wanted,
                         gboolean manual, GError **error)
{
    g_autofree char *names = json_to_text(entities);
    return pool_json(store->state,
                     "SELECT coalesce(json_agg(run) FILTER (WHERE run IS NOT NULL), '[]') FROM"
                     " (SELECT queue_read($1, name, $3, $4) AS run"
                     " FROM json_array_elements_text($2) name ORDER BY name) queued",
                     PG_ARGS(stream_id, names, wanted, PG_BOOL(manual)), error);
}

gboolean jobs_pause(Store *store, const char *stream_id, gboolean paused, GError **error)
{
    return pool_run(
        store->state,
        "WITH changed AS (UPDATE streams SET paused = $2 WHERE id = $1),"
        " released AS (UPDATE jobs SET replica = NULL WHERE $2 AND stream_id = $1 AND replica IS NOT NULL"
        "  AND crew <> 'chores' RETURNING run_id),"
        " waiting AS (UPDATE runs SET state = 'queued' WHERE id IN (SELECT run_id FROM released))"
        " SELECT pg_notify('weir', 'leases')",
        PG_ARGS(stream_id, PG_BOOL(paused)), error);
}

gboolean jobs_are_busy(Store *store, gboolean *busy, GError **error)
{
    g_autoptr(PGresult) found =
        pool_query(store->state,
                   "SELECT FROM jobs JOIN streams ON streams.id = stream_id WHERE failures <= $1"
                   " AND kind IN ('events', 'subscribe', 'forget', 'unfollow', 'teardown')"
                   " AND (kind <> 'events' OR NOT paused OR removed_at IS NOT NULL) LIMIT 1",
                   PG_ARGS(PG_INT(QUICK_RETRIES)), error);
    *busy = found && PQntuples(found) > 0;
    return found != NULL;
}

gboolean jobs_hold_up_teardown(Store *store, const char *stream_id, gboolean *holding, GError **error)
{
    g_autoptr(PGresult) waiting =
        pool_query(store->state, "SELECT FROM jobs WHERE stream_id = $1 AND kind IN ('events', 'forget')",
                   PG_ARGS(stream_id), error);
    *holding = waiting && PQntuples(waiting) > 0;
    return waiting != NULL;
}
