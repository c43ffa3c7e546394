#include "streams/store/runs.h"

#include "streams/store/findings.h"

gboolean runs_newest_id(Store *store, gint64 *id, GError **error)
{
    g_autoptr(PGresult) row = pool_query(store->state, "SELECT max(id) FROM runs", PG_NO_ARGS, error);
    *id = row ? pg_int(row, 0, 0) : 0;
    return row != NULL;
}

void run_set_activity(Store *store, gint64 run_id, const char *activity)
{
    pool_run(store->state, "UPDATE runs SET activity = $2 WHERE id = $1 AND state = 'running'",
             PG_ARGS(PG_INT(run_id), activity), NULL);
}

void run_save_counts(Store *store, const Job *job)
{
    const RunCounts *counts = &job->counts;
    pool_run(
        store->state,
        "UPDATE runs SET rows_read = $2, rows_written = $3, rows_rejected = $4"
        " WHERE id = $1 AND EXISTS (SELECT FROM jobs WHERE id = $5 AND fence = $6) RETURNING " PG_SKIP_FLUSH,
        PG_ARGS(PG_INT(job->run_id), PG_INT(counts->rows_read), PG_INT(counts->written),
                PG_INT(counts->rejected), PG_INT(job->id), PG_INT(job->fence)),
        NULL);
}

void run_save_silence(Store *store, gint64 run_id, guint seconds)
{
    pool_run(store->state, "UPDATE runs SET longest_silence = greatest(longest_silence, $2) WHERE id = $1",
             PG_ARGS(PG_INT(run_id), PG_INT(seconds)), NULL);
}

static gboolean passes(const ReasonRow *row)
{
    return row->patience > 0 || row == reason_row(REASON_DENIED);
}

/* A failure of another kind, such as a guard's, may come again at the end of the read. */
void run_save_recovery(Store *store, const Job *job)
{
    g_autofree char *passing = reason_names(passes);
    PgArgs args = PG_ARGS(job->stream_id, job->subject, PG_INT(job->fence), passing);
    pool_run(store->state,
             "UPDATE entities SET error = NULL WHERE stream_id = $1 AND name = $2 AND reason = ANY ($4)"
             " AND EXISTS (SELECT FROM jobs WHERE stream_id = $1 AND fence = $3 AND replica IS NOT NULL)",
             args, NULL);
    pool_run(store->state,
             "UPDATE jobs SET failing_since = NULL WHERE stream_id = $1 AND subject = $2 AND fence = $3"
             " AND reason = ANY ($4)",
             args, NULL);
}

gboolean run_load_counts(Store *store, Job *job, GError **error)
{
    g_autoptr(PGresult) row = pool_query(
        store->state, "SELECT rows_read, rows_written, rows_deleted, rows_rejected FROM runs WHERE id = $1",
        PG_ARGS(PG_INT(job->run_id)), error);
    if (row && PQntuples(row) > 0)
        job->counts = (RunCounts){pg_int(row, 0, 0), pg_int(row, 0, 1), pg_int(row, 0, 2), pg_int(row, 0, 3)};
    return row != NULL;
}

/* Keys are row values, so they stay out of the run, which any token may see. */
gboolean run_save_differences(Store *store, const Job *job, const json_t *found, GError **error)
{
    g_autofree char *text = json_to_text(found);
    return pool_run(store->state,
                    "WITH counted AS (UPDATE runs SET differences = $4::jsonb - 'rows' WHERE id = $3)"
                    " INSERT INTO verifications VALUES ($1, $2, $3, $4::jsonb -> 'rows')"
                    " ON CONFLICT (stream_id, entity) DO UPDATE SET run_id = $3, rows = excluded.rows",
                    PG_ARGS(job->stream_id, job->subject, PG_INT(job->run_id), text), error);
}
