#include "core/strv.h"
#include "streams/log/follower.h"

/* $1 is the stream and $2 the job's fence. */
#define HELD                                                                                                 \
    "EXISTS (SELECT FROM jobs WHERE stream_id = $1 AND kind = 'follow' AND fence = $2 AND replica IS NOT NULL)"
#define HELD_ARGS(follower, ...)                                                                             \
    PG_ARGS((follower)->job->stream_id, PG_INT((follower)->job->fence), __VA_ARGS__)

/* For a statement that returns a row if the job is still held. */
static PGresult *while_held(const Follower *follower, const char *sql, PgArgs args, GError **error)
{
    g_autoptr(PGresult) result = pool_query(follower->links->store->state, sql, args, error);
    if (result && PQntuples(result) == 0)
        return fail_null(error, ERROR_CANCELLED, "cancelled");
    return g_steal_pointer(&result);
}

static gboolean run_held(const Follower *follower, const char *sql, PgArgs args, GError **error)
{
    g_autoptr(PGresult) result = while_held(follower, sql, args, error);
    return result != NULL;
}

/* The row comes before anything is made in the source, so that nothing can be left there unknown. */
gboolean record_load(Follower *follower, GError **error)
{
    const Stream *stream = follower->live->stream;
    LogMark *mark = &follower->mark;
    g_autoptr(PGresult) row = while_held(
        follower,
        "INSERT INTO logs (stream_id, name, connection_id, database) SELECT $1, $3, $4, $5 WHERE " HELD
        " ON CONFLICT (name) DO UPDATE SET blob = NULL RETURNING server, origin, position",
        HELD_ARGS(follower, mark->name, stream->source_id, flow_text(stream->flow, "source.database")),
        error);
    if (!row)
        return FALSE;
    *mark = (LogMark){mark->name, g_strdup(pg_text(row, 0, 0)), pg_int(row, 0, 1), pg_int(row, 0, 2)};
    return job_ask(follower->links->store, stream->id, "measure-log", error);
}

gboolean record_mark(Follower *follower, const char *loss, GError **error)
{
    const LogMark *mark = &follower->mark;
    return run_held(
        follower,
        "UPDATE logs SET server = $4, origin = $5, position = $6, loss = coalesce($7, loss),"
        " lost_at = CASE WHEN $7 IS NULL THEN lost_at ELSE now() END WHERE name = $3 AND " HELD
        " RETURNING 1",
        HELD_ARGS(follower, mark->name, mark->server, PG_INT(mark->origin), PG_INT(mark->position), loss),
        error);
}

gboolean record_table(Follower *follower, Followed *table, json_t *followed, GError **error)
{
    json_object_set_new(followed, "origin", json_integer(follower->mark.origin));
    if (!table->rebuilds)
        json_object_set_new(followed, "key", json_from_strv(STRV(table->mode.key)));
    gboolean same = json_equal(followed, table->followed);
    json_decref(table->followed);
    table->followed = followed;
    g_autofree char *text = json_to_text(followed);
    return same ||
           run_held(
               follower,
               "UPDATE entities SET followed = $4, log_written = $5 WHERE stream_id = $1 AND name = $3 AND " HELD
               " RETURNING 1",
               HELD_ARGS(follower, table->name, text, PG_INT(table->written)), error);
}

/* A gap of unknown cause is swept under the guard against removing most rows, whatever comes after it. */
gboolean record_gap(Follower *follower, Followed *table, Gap gap, const char *cause, GError **error)
{
    g_autofree char *shown = cause ? g_strconcat(cause, ", so the table is being read again", NULL) : NULL;
    if (cause)
        g_warning("%s: %s: %s", follower->links->slug, table->name, shown);
    table->loaded = FALSE;
    return run_held(follower,
                    "UPDATE entities SET epoch = fresh_number(), failures = 0, error = $5, log_written = $6,"
                    " gap = CASE gap WHEN 'unknown' THEN gap ELSE coalesce($4, gap) END"
                    " WHERE stream_id = $1 AND name = $3 AND " HELD " RETURNING 1",
                    HELD_ARGS(follower, table->name,
                              gap == GAP_UNKNOWN ? "unknown"
                              : gap == GAP_ROWS  ? "explained"
                                                 : NULL,
                              shown, PG_INT(table->written)),
                    error);
}

static char *problems_text(const Follower *follower)
{
    g_autoptr(json_t) problems = json_copy(follower->unfit);
    FOR_EACH(const Followed, table, follower->tables)
        if (json_text(table->followed, "problem"))
            json_object_set(problems, table->name, json_object_get(table->followed, "problem"));
    const char *first = json_object_iter_key(json_object_iter(problems));
    if (!first)
        return NULL;
    gsize more = json_object_size(problems) - 1;
    g_autofree char *others = more ? g_strdup_printf(", nor are %zu more", more) : g_strdup("");
    return g_strdup_printf("`%s` is not followed%s: %s", first, others, json_text(problems, first));
}

gboolean record_health(Follower *follower, GError **error)
{
    g_autofree char *problems = problems_text(follower);
    follower->job->failures = 0;
    return run_held(
        follower,
        "WITH stream AS (UPDATE streams SET log_error = $5 WHERE id = $1 AND log_error IS DISTINCT FROM $5 AND " HELD
        "),"
        /* A followed table that has no changes is up to date too. */
        " quiet AS (UPDATE entities SET succeeded_at = now() WHERE stream_id = $1 AND followed ? 'shape'"
        "  AND backfilled_epoch = epoch AND NOT failing AND NOT retired AND succeeded_at < now() - interval '1 min'"
        "  AND " HELD "),"
        " job AS (UPDATE jobs SET error = NULL, failures = 0 WHERE stream_id = $1 AND fence = $2 AND failures > 0)"
        " UPDATE logs SET blob = $4 WHERE name = $3 AND " HELD " RETURNING 1",
        HELD_ARGS(follower, follower->mark.name, follower->live->stream->blob, problems), error);
}

gboolean record_progress_to(Follower *follower, gint64 position, GError **error)
{
    g_autoptr(json_t) counts = json_array();
    FOR_EACH(Followed, table, follower->tables) {
        if (table->events)
            json_array_append_new(counts, json_pack("{ss sI sI sI sI}", "entity", table->name, "events",
                                                    (json_int_t)table->events, "written",
                                                    (json_int_t)table->tally.written, "rejected",
                                                    (json_int_t)table->tally.rejected, "version",
                                                    (json_int_t)table->written));
        table->events = 0;
        table->tally = (Tally){0};
    }
    g_autofree char *text = json_to_text(counts);
    follower->mark.position = position;
    return run_held(
        follower,
        "WITH counted AS (UPDATE entities SET total_events = total_events + events, log_written = version,"
        "  total_written = total_written + written, total_rejected = total_rejected + rejected, succeeded_at = now()"
        "  FROM json_to_recordset($5) counts (entity text, events bigint, written bigint, rejected bigint, version bigint)"
        "  WHERE stream_id = $1 AND name = entity AND " HELD ")"
        " UPDATE logs SET position = $4 WHERE name = $3 AND " HELD " RETURNING 1",
        HELD_ARGS(follower, follower->mark.name, PG_INT(position), text), error);
}

/* A read that has been given up on is tried again now and then, as no schedule may do so. */
static const char REVIEW[] =
    "SELECT coalesce(json_agg(name) FILTER (WHERE unread AND (failures = 0 OR failed_at < now() - interval '15 min')"
    "  AND NOT EXISTS (SELECT FROM jobs WHERE stream_id = $1 AND kind = 'backfill' AND subject = name)), '[]'),"
    " coalesce(json_object_agg(name, true) FILTER (WHERE unread), '{}'),"
    " coalesce(json_object_agg(name, true) FILTER (WHERE total_rejected > 0), '{}')"
    " FROM (SELECT *, backfilled_epoch IS DISTINCT FROM epoch AS unread FROM entities WHERE stream_id = $1 AND NOT retired) e";

gboolean record_review(Follower *follower, GError **error)
{
    Store *store = follower->links->store;
    const char *id = follower->job->stream_id;
    g_autofree char *fingerprint = stream_fingerprint(store, id, error);
    g_autoptr(PGresult) row = fingerprint ? pool_query(store->state, REVIEW, PG_ARGS(id), error) : NULL;
    if (!row)
        return FALSE;
    follower->outdated |= !g_str_equal(fingerprint, follower->fingerprint);
    g_autoptr(json_t) due = pg_json(row, 0, 0), unread = pg_json(row, 0, 1), rejecting = pg_json(row, 0, 2);
    FOR_EACH(Followed, table, follower->tables) {
        table->loaded = !json_object_get(unread, table->name);
        table->rejects |= json_flag(rejecting, table->name);
        gboolean rekeyed = table->loaded && json_flag(table->followed, "rekeys");
        if (rekeyed && !record_table(follower, table, json_object(), error))
            return FALSE;
        follower->outdated |= rekeyed;
    }
    g_autoptr(json_t) runs =
        json_array_size(due) ? jobs_queue_reads(store, id, due, "first", FALSE, error) : json_array();
    return runs != NULL;
}
