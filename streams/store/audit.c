#include "streams/store/audit.h"

gboolean audit_add(Store *store, const char *caller, const char *operation, const json_t *input,
                   gint64 *entry, GError **error)
{
    g_autofree char *text = json_to_text(input);
    g_autoptr(PGresult) row =
        pool_query(store->state,
                   "WITH old AS (DELETE FROM audit WHERE id = ANY (ARRAY(SELECT id FROM audit"
                   "  WHERE at < now() - interval '400 days' ORDER BY at LIMIT 100)))"
                   " INSERT INTO audit (caller, operation, input) VALUES ($1, $2, $3) RETURNING id",
                   PG_ARGS(caller, operation, text), error);
    *entry = row ? pg_int(row, 0, 0) : 0;
    return row != NULL;
}

void audit_end(Store *store, gint64 entry, const char *outcome)
{
    pool_run(store->state, "UPDATE audit SET outcome = $2 WHERE id = $1", PG_ARGS(PG_INT(entry), outcome),
             NULL);
}

json_t *audit_list(Store *store, gint64 before, gint64 limit, GError **error)
{
    return pool_rows(
        store->state,
        "SELECT id, at AS \"doneAt\", caller, operation, input, outcome FROM audit"
        " WHERE id < coalesce(nullif($1::bigint, 0), 9223372036854775807) ORDER BY id DESC LIMIT $2",
        PG_ARGS(PG_INT(before), PG_INT(limit)), error);
}
