#include "streams/store/row_counts.h"

#define SHOWN "json_build_object('counts', counts, 'countedAt', counted_at)"

json_t *row_counts_recent(Store *store, const char *stream_id, GError **error)
{
    return pool_json(store->state,
                     "SELECT " SHOWN " FROM row_counts"
                     " WHERE stream_id = $1 AND counted_at > now() - interval '1 min'",
                     PG_ARGS(stream_id), error);
}

json_t *row_counts_save(Store *store, const char *stream_id, const json_t *counts, GError **error)
{
    g_autofree char *text = json_to_text(counts);
    return pool_json(store->state,
                     "INSERT INTO row_counts VALUES ($1, $2, now()) ON CONFLICT (stream_id) DO UPDATE"
                     " SET counts = $2, counted_at = now() RETURNING " SHOWN,
                     PG_ARGS(stream_id, text), error);
}
