#include "streams/store/tokens.h"

#define IS_GOOD "revoked_at IS NULL AND coalesce(expires_at > now(), true)"
#define SHOWN                                                                                                \
    "json_build_object('id', id, 'name', name, 'role', role, 'createdAt', created_at,"                       \
    " 'expiresAt', expires_at, 'grants', CASE WHEN may_write THEN '{" WRITE_GRANT                            \
    "}' ELSE '{}' END::text[],"                                                                              \
    " 'state', CASE WHEN " IS_GOOD                                                                           \
    " THEN 'active' WHEN revoked_at IS NULL THEN 'expired' ELSE 'revoked' END)"

gboolean tokens_find(Store *store, const char *hash, TokenHolder *holder, GError **error)
{
    g_autoptr(PGresult) row =
        pool_query(store->state, "SELECT name, role, may_write FROM tokens WHERE hash = $1 AND " IS_GOOD,
                   PG_ARGS(hash), error);
    if (row && PQntuples(row) > 0)
        *holder =
            (TokenHolder){g_strdup(pg_text(row, 0, 0)), g_strdup(pg_text(row, 0, 1)), pg_flag(row, 0, 2)};
    return row != NULL;
}

void token_holder_clear(TokenHolder *holder)
{
    g_free(holder->name);
    g_free(holder->role);
}

json_t *tokens_add(Store *store, const char *id, const char *hash, const NewToken *spec, GError **error)
{
    return pool_json(
        store->state,
        "INSERT INTO tokens (id, name, hash, role, may_write, expires_at)"
        " VALUES ($1, $2, $3, $4, $5, now() + nullif($6::bigint, 0) * interval '1 s')"
        " ON CONFLICT DO NOTHING RETURNING " SHOWN,
        PG_ARGS(id, spec->name, hash, spec->role, PG_BOOL(spec->may_write), PG_INT(spec->seconds)), error);
}

json_t *tokens_list(Store *store, const char *after, gint64 limit, GError **error)
{
    return pool_json(store->state,
                     "SELECT coalesce(json_agg(" SHOWN
                     "), '[]') FROM (SELECT * FROM tokens WHERE $1::text IS NULL"
                     " OR created_at < (SELECT created_at FROM tokens WHERE id = $1)"
                     " ORDER BY created_at DESC LIMIT $2) page",
                     PG_ARGS(after, PG_INT(limit)), error);
}

json_t *tokens_revoke(Store *store, const char *name_or_id, const char *hash, GError **error)
{
    return pool_json(
        store->state,
        "UPDATE tokens SET revoked_at = now() WHERE ($1 IN (id, name) OR hash = $2) AND revoked_at IS NULL"
        " RETURNING " SHOWN,
        PG_ARGS(name_or_id, hash), error);
}

gboolean sessions_add(Store *store, const char *hash, const char *token_hash, gint64 seconds, GError **error)
{
    return pool_run(store->state,
                    "WITH ended AS (DELETE FROM sessions WHERE expires_at < now())"
                    " INSERT INTO sessions VALUES ($1, $2, now() + $3::int * interval '1 s')",
                    PG_ARGS(hash, token_hash, PG_INT(seconds)), error);
}

gboolean sessions_find(Store *store, const char *hash, char **token_hash, GError **error)
{
    g_autoptr(PGresult) row =
        pool_query(store->state, "SELECT token_hash FROM sessions WHERE hash = $1 AND expires_at > now()",
                   PG_ARGS(hash), error);
    *token_hash = row && PQntuples(row) > 0 ? g_strdup(pg_text(row, 0, 0)) : NULL;
    return row != NULL;
}

gboolean sessions_delete(Store *store, const char *hash, GError **error)
{
    return pool_run(store->state, "DELETE FROM sessions WHERE hash = $1", PG_ARGS(hash), error);
}
