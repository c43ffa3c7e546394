#include "streams/store/conditions.h"

#define THAT_KEY "stream_id = $1 AND entity IS NOT DISTINCT FROM $2 AND topic = $3"

gboolean condition_set(Store *store, ConditionKey key, ReasonKind kind, const char *message, GError **error)
{
    g_autofree char *shown = text_for_status(message);
    return pool_run(
        store->state,
        "INSERT INTO conditions AS c (stream_id, entity, topic, reason, message)"
        " SELECT id, $2, $3, $4, $5 FROM streams WHERE id = $1"
        " AND ($2::text IS NULL OR EXISTS (SELECT FROM entities WHERE stream_id = $1 AND name = $2))"
        " ON CONFLICT (stream_id, entity, topic) DO UPDATE SET reason = $4, message = $5"
        " WHERE (c.reason, c.message) <> ($4, $5)",
        PG_ARGS(key.stream_id, key.entity, key.topic, reason_name(kind), shown), error);
}

gboolean condition_clear(Store *store, ConditionKey key, GError **error)
{
    return pool_run(store->state, "DELETE FROM conditions WHERE " THAT_KEY,
                    PG_ARGS(key.stream_id, key.entity, key.topic), error);
}

gboolean condition_note(Store *store, ConditionKey key, const GError *failure, GError **error)
{
    if (!failure)
        return condition_clear(store, key, error);
    return error_is(failure, ERROR_CANCELLED) ||
           condition_set(store, key, error_reason(failure), failure->message, error);
}

gboolean condition_mark_told(Store *store, ConditionKey key, GError **error)
{
    return pool_run(store->state, "UPDATE conditions SET told = true WHERE " THAT_KEY,
                    PG_ARGS(key.stream_id, key.entity, key.topic), error);
}
