#include "streams/store/logs.h"

#include "core/digest.h"

/* Names are shared by a server's databases, and a stream may move from one to another. */
char *log_name(const LiveStream *live)
{
    const Stream *stream = live->stream;
    if (live->removed || !flow_flag(stream->flow, "live.log"))
        return NULL;
    g_autofree char *place =
        g_strconcat(stream->source_id, "/", flow_text(stream->flow, "source.database"), NULL);
    g_autofree char *hash = digest_hex(place, 16);
    return g_strdup_printf("weir_%s_%.6s", stream->id, hash);
}

static void stored_log_free(gpointer data)
{
    StoredLog *log = data;
    g_free(log->name);
    g_free(log->connection_id);
    g_free(log->database);
    g_free(log);
}

GPtrArray *logs_of_stream(Store *store, const char *stream_id, const char *except, GError **error)
{
    g_autoptr(PGresult) rows = pool_query(
        store->state,
        "SELECT name, connection_id, database FROM logs WHERE stream_id = $1 AND name IS DISTINCT FROM $2"
        " ORDER BY server IS NULL DESC, origin + position DESC",
        PG_ARGS(stream_id, except), error);
    if (!rows)
        return NULL;
    GPtrArray *logs = g_ptr_array_new_with_free_func(stored_log_free);
    for (int row = 0; row < PQntuples(rows); row++) {
        StoredLog *log = g_new(StoredLog, 1);
        *log = (StoredLog){g_strdup(pg_text(rows, row, 0)), g_strdup(pg_text(rows, row, 1)),
                           g_strdup(pg_text(rows, row, 2))};
        g_ptr_array_add(logs, log);
    }
    return logs;
}

gboolean log_is_stored(Store *store, const char *name)
{
    g_autoptr(PGresult) found =
        pool_query(store->state, "SELECT FROM logs WHERE name = $1", PG_ARGS(name), NULL);
    return !found || PQntuples(found) > 0;
}

gboolean log_delete(Store *store, const char *stream_id, const char *name, GError **error)
{
    return pool_run(store->state,
                    "WITH gone AS (DELETE FROM logs WHERE name = $1 RETURNING origin)"
                    " UPDATE entities SET followed = NULL, log_written = NULL FROM gone"
                    " WHERE stream_id = $2 AND (followed->>'origin')::bigint = origin",
                    PG_ARGS(name, stream_id), error);
}

gboolean log_set_script(Store *store, const char *name, const char *script, GError **error)
{
    return pool_run(
        store->state,
        "UPDATE logs SET script = nullif($2, '') WHERE name = $1 AND script IS DISTINCT FROM nullif($2, '')",
        PG_ARGS(name, script), error);
}

gboolean log_clear_errors(Store *store, const char *stream_id, GError **error)
{
    return pool_run(store->state, "DELETE FROM conditions WHERE stream_id = $1 AND topic IN ($2, $3)",
                    PG_ARGS(stream_id, TOPIC_FOLLOW, TOPIC_STUCK), error);
}

gboolean log_interrupt_follower(Store *store, const char *stream_id, guint seconds, GError **error)
{
    return pool_run(
        store->state,
        "UPDATE jobs SET replica = NULL, run_at = now() + $2::int * interval '1 s'"
        " WHERE stream_id = $1 AND kind = 'follow' AND replica IS NOT NULL RETURNING pg_notify('weir', 'leases')",
        PG_ARGS(stream_id, PG_INT(seconds)), error);
}

static PGresult *row_of_log(Store *store, const char *sql, PgArgs args, GError **error)
{
    g_autoptr(PGresult) row = pool_query(store->state, sql, args, error);
    if (row && PQntuples(row) == 0)
        return fail_null(error, ERROR_CANCELLED, "the log has just been dropped or made again");
    return g_steal_pointer(&row);
}

/* After a time without readings Weir was down, or the source out of its reach. The follower then gets five
 * minutes to show that it can advance. */
gboolean log_save_reading(Store *store, const char *name, gint64 retained, gboolean advanced,
                          LogStanding *standing, GError **error)
{
    g_autoptr(PGresult) row = row_of_log(
        store,
        "UPDATE logs SET retained_bytes = $2, measured_at = now(), advanced_at = CASE WHEN $3 THEN now()"
        "  WHEN measured_at > now() - interval '1 min' THEN advanced_at ELSE greatest(advanced_at, now() - interval '55 min') END"
        " WHERE name = $1 RETURNING origin, position, advanced_at < now() - interval '1 h', CASE WHEN server IS NULL THEN loss END",
        PG_ARGS(name, PG_INT(retained), PG_BOOL(advanced)), error);
    if (row)
        *standing = (LogStanding){pg_int(row, 0, 0), pg_int(row, 0, 1), pg_flag(row, 0, 2),
                                  g_strdup(pg_text(row, 0, 3))};
    return row != NULL;
}

void log_standing_clear(LogStanding *standing)
{
    g_free(standing->loss);
}

gboolean log_save_given_up(Store *store, const char *name, gint64 version_base, const char *loss,
                           GError **error)
{
    return pool_run(store->state,
                    "UPDATE logs SET server = NULL, loss = $3, lost_at = now(), retained_bytes = 0"
                    " WHERE name = $1 AND origin = $2",
                    PG_ARGS(name, PG_INT(version_base), loss), error);
}

gboolean log_find_rival(Store *store, const char *name, gint64 claimed, Rival *rival, GError **error)
{
    g_autoptr(PGresult) row = pool_query(
        store->state,
        "WITH seen AS (UPDATE logs SET rival_at = now() WHERE name = $1 AND position < $2 RETURNING 1)"
        " SELECT EXISTS (TABLE seen), EXISTS (SELECT FROM logs JOIN streams ON id = stream_id WHERE name = $1"
        "  AND rival_at > greatest(now() - $3::int * interval '1 min', taken_over_at))",
        PG_ARGS(name, PG_INT(claimed), PG_INT(RIVAL_MINUTES)), error);
    if (row)
        *rival = pg_flag(row, 0, 0) ? RIVAL_PRESENT : pg_flag(row, 0, 1) ? RIVAL_LATELY : RIVAL_NONE;
    return row != NULL;
}

gboolean log_position_of(Store *store, const char *name, gint64 version_base, const char *entity,
                         gint64 *position, GError **error)
{
    g_autoptr(PGresult) row =
        row_of_log(store,
                   "SELECT CASE WHEN behind ? $3 THEN position ELSE greatest(position, reached) END"
                   " FROM logs WHERE name = $1 AND origin = $2",
                   PG_ARGS(name, PG_INT(version_base), entity), error);
    *position = row ? pg_int(row, 0, 0) : 0;
    return row != NULL;
}

gboolean log_readiness(Store *store, const char *stream_id, const char *entity, const char *name,
                       LogReadiness *readiness, GError **error)
{
    g_autoptr(PGresult) row = pool_query(
        store->state,
        "SELECT l.origin, (followed->>'origin')::bigint = l.origin AND l.blob = s.blob AND j.error IS NULL, j.failures, j.error,"
        " c.message, c.reason, j.reason"
        " FROM streams s JOIN entities e ON e.stream_id = s.id AND e.name = $2 LEFT JOIN logs l ON l.name = $3"
        " LEFT JOIN jobs j ON j.stream_id = s.id AND kind = 'follow'"
        " LEFT JOIN conditions c ON c.stream_id = s.id AND c.entity = $2 AND topic = '" TOPIC_STUCK
        "' WHERE s.id = $1",
        PG_ARGS(stream_id, entity, name), error);
    if (!row)
        return FALSE;
    if (PQntuples(row) == 0)
        return fail_as(error, ERROR_INVALID, "`%s` is no longer selected", entity);
    *readiness = (LogReadiness){.version_base = pg_int(row, 0, 0),
                                .is_taken_in = pg_flag(row, 0, 1),
                                .failures = pg_int(row, 0, 2),
                                .failure = g_strdup(pg_text(row, 0, 3)),
                                .reason = reason_named(pg_text(row, 0, 6)),
                                .stuck = g_strdup(pg_text(row, 0, 4)),
                                .stuck_reason = reason_named(pg_text(row, 0, 5))};
    return TRUE;
}

void log_readiness_clear(LogReadiness *readiness)
{
    g_free(readiness->failure);
    g_free(readiness->stuck);
}
