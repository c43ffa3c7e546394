#include "streams/store/former_logs.h"

static char *owner_of(gint64 id)
{
    return g_strdup_printf("former-log/%" G_GINT64_FORMAT, id);
}

/* A log that has a rival is not this controller's to drop. */
gboolean former_logs_add(Store *store, Pg *pg, const char *connection_id, const json_t *sealed,
                         GError **error)
{
    g_autoptr(PGresult) added = pg_query(
        pg,
        "WITH added AS (INSERT INTO former_logs (stream_id, name, connection_id, database, origin)"
        "  SELECT stream_id, name, connection_id, database, origin FROM logs"
        "  WHERE connection_id = $1 AND (rival_at > now() - interval '1 min') IS NOT TRUE RETURNING id, stream_id),"
        " unrivalled AS (UPDATE logs SET rival_at = NULL WHERE connection_id = $1 AND rival_at IS NOT NULL),"
        " queued AS (INSERT INTO jobs (stream_id, kind) SELECT DISTINCT stream_id, 'drop-former-log' FROM added"
        "  ON CONFLICT (stream_id, kind, subject) DO UPDATE SET again = true, run_at = now() RETURNING pg_notify('weir', crew))"
        " SELECT id FROM added",
        PG_ARGS(connection_id), error);
    for (int row = 0; row < PQntuples(added); row++) {
        g_autofree char *owner = owner_of(pg_int(added, row, 0));
        if (!vault_put(store->vault, owner, sealed, error))
            return FALSE;
    }
    return added != NULL;
}

json_t *former_logs_of_stream(Store *store, const char *stream_id, GError **error)
{
    return pool_rows(
        store->state,
        "SELECT id, name, connection_id AS connection, database, extract(epoch FROM now() - since)::bigint AS age"
        " FROM former_logs WHERE stream_id = $1 ORDER BY id",
        PG_ARGS(stream_id), error);
}

json_t *former_log_settings(Store *store, const json_t *former, GError **error)
{
    g_autofree char *owner = owner_of(json_int(former, "id"));
    return vault_get(store->vault, owner, error);
}

gboolean former_log_is_current(Store *store, const json_t *former, gboolean *is_current, GError **error)
{
    g_autoptr(PGresult) found =
        pool_query(store->state, "SELECT FROM former_logs JOIN logs USING (name, origin) WHERE id = $1",
                   PG_ARGS(PG_INT(json_int(former, "id"))), error);
    *is_current = PQntuples(found) > 0;
    return found != NULL;
}

gboolean former_log_delete(Store *store, const json_t *former, GError **error)
{
    g_autofree char *owner = owner_of(json_int(former, "id"));
    return vault_delete(store->vault, owner, error) &&
           pool_run(store->state, "DELETE FROM former_logs WHERE id = $1",
                    PG_ARGS(PG_INT(json_int(former, "id"))), error);
}
