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
        "SELECT name, connection_id, database,"
        " EXISTS (SELECT FROM jobs WHERE stream_id = $1 AND kind = 'follow' AND replica IS NOT NULL)"
        " FROM logs WHERE stream_id = $1 AND name IS DISTINCT FROM $2",
        PG_ARGS(stream_id, except), error);
    if (!rows)
        return NULL;
    GPtrArray *logs = g_ptr_array_new_with_free_func(stored_log_free);
    for (int row = 0; row < PQntuples(rows); row++) {
        StoredLog *log = g_new(StoredLog, 1);
        *log = (StoredLog){g_strdup(pg_text(rows, row, 0)), g_strdup(pg_text(rows, row, 1)),
                           g_strdup(pg_text(rows, row, 2)), pg_flag(rows, row, 3)};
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

gboolean log_set_retained(Store *store, const char *name, gint64 bytes, GError **error)
{
    return pool_run(store->state, "UPDATE logs SET retained_bytes = $2 WHERE name = $1",
                    PG_ARGS(name, PG_INT(bytes)), error);
}

gboolean log_set_error(Store *store, const char *stream_id, const char *message, GError **error)
{
    return pool_run(store->state, "UPDATE streams SET log_error = $2 WHERE id = $1",
                    PG_ARGS(stream_id, message), error);
}

gboolean log_readiness(Store *store, const char *stream_id, const char *entity, const char *name,
                       LogReadiness *readiness, GError **error)
{
    g_autoptr(PGresult) row = pool_query(
        store->state,
        "SELECT l.origin, (followed->>'origin')::bigint = l.origin AND l.blob = s.blob AND j.error IS NULL, j.failures, j.error"
        " FROM streams s JOIN entities e ON e.stream_id = s.id AND e.name = $2 LEFT JOIN logs l ON l.name = $3"
        " LEFT JOIN jobs j ON j.stream_id = s.id AND kind = 'follow' WHERE s.id = $1",
        PG_ARGS(stream_id, entity, name), error);
    if (!row)
        return FALSE;
    if (PQntuples(row) == 0)
        return fail_as(error, ERROR_INVALID, "`%s` is no longer selected", entity);
    *readiness = (LogReadiness){.version_base = pg_int(row, 0, 0),
                                .is_taken_in = pg_flag(row, 0, 1),
                                .failures = pg_int(row, 0, 2),
                                .failure = g_strdup(pg_text(row, 0, 3))};
    return TRUE;
}

void log_readiness_clear(LogReadiness *readiness)
{
    g_free(readiness->failure);
}
