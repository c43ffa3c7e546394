#include "streams/store/owners.h"

gboolean store_learn_copy(Store *store, Pg *pg, GError **error)
{
    g_autoptr(PGresult) row = pg_query(
        pg,
        "WITH here AS (SELECT coalesce($1, concat_ws('/', to_instant(pg_postmaster_start_time()), oid,"
        "  'installation'::regclass::oid)) AS home FROM pg_database WHERE datname = current_database())"
        " UPDATE installation i SET home = here.home,"
        "  copy = CASE WHEN i.home = here.home OR copy = $2 THEN copy ELSE $3 END FROM here RETURNING id, copy",
        PG_ARGS(store->home, PG_INT(store->copy), PG_INT(g_get_real_time())), error);
    if (!row)
        return FALSE;
    store->installation = pg_int(row, 0, 0);
    store->copy = pg_int(row, 0, 1);
    return TRUE;
}
