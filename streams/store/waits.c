#include "streams/store/waits.h"

Wait wait_copy(const Wait *wait)
{
    return (Wait){wait->kind, g_strdup(wait->message), wait->since, wait->allowed};
}

void wait_clear(Wait *wait)
{
    g_free(wait->message);
    *wait = (Wait){0};
}

gboolean wait_save(Store *store, gint64 job_id, gint64 fence, const Wait *wait, GError **error)
{
    g_autofree char *shown = wait->message ? text_for_status(wait->message) : NULL;
    return pool_run(
        store->state,
        "UPDATE jobs SET wait_fence = CASE WHEN $3::text IS NOT NULL THEN fence END, wait_reason = $3,"
        " wait_message = $4, wait_allowed = nullif($6::int, 0), waiting_since = now() - $5::bigint * interval '1 us'"
        " WHERE id = $1 AND fence = $2 AND replica IS NOT NULL RETURNING " PG_SKIP_FLUSH,
        PG_ARGS(PG_INT(job_id), PG_INT(fence), reason_name(wait->kind), shown,
                PG_INT(wait->kind ? g_get_monotonic_time() - wait->since : 0), PG_INT(wait->allowed)),
        error);
}

gboolean taking_save(Store *store, const char *crew, GError **error)
{
    return pool_run(
        store->state,
        "INSERT INTO takings AS t VALUES ($1, now(), now()) ON CONFLICT (crew) DO UPDATE SET taken_at = now(),"
        " moving_since = CASE WHEN t.taken_at > now() - standstill() THEN t.moving_since ELSE now() END"
        " RETURNING " PG_SKIP_FLUSH,
        PG_ARGS(crew), error);
}
