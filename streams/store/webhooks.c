#include "streams/store/webhooks.h"

gboolean webhook_find_open(Store *store, const char *token, char **stream_id, char **connector,
                           GError **error)
{
    g_autoptr(PGresult) row =
        pool_query(store->state,
                   "SELECT streams.id, connector FROM streams JOIN connections c ON c.id = source_id"
                   " WHERE webhook_token = $1 AND webhook_open",
                   PG_ARGS(token), error);
    gboolean found = row && PQntuples(row) > 0;
    *stream_id = found ? g_strdup(pg_text(row, 0, 0)) : NULL;
    *connector = found ? g_strdup(pg_text(row, 0, 1)) : NULL;
    return row != NULL;
}

json_t *webhooks_open_tokens(Store *store, GError **error)
{
    return pool_json(
        store->state,
        "SELECT coalesce(json_object_agg(webhook_token, true), '{}') FROM streams WHERE webhook_open",
        PG_NO_ARGS, error);
}

gboolean webhook_load(Store *store, const char *stream_id, StoredWebhook *webhook, GError **error)
{
    g_autoptr(PGresult) row = pool_query(store->state,
                                         "SELECT webhook_token, subscription_id, subscription_url,"
                                         " subscription_via FROM streams WHERE id = $1",
                                         PG_ARGS(stream_id), error);
    if (!row)
        return FALSE;
    if (PQntuples(row) == 0)
        return fail_as(error, ERROR_NOT_FOUND, "the stream has been torn down");
    *webhook = (StoredWebhook){g_strdup(pg_text(row, 0, 0)), g_strdup(pg_text(row, 0, 1)),
                               g_strdup(pg_text(row, 0, 2)), g_strdup(pg_text(row, 0, 3))};
    return TRUE;
}

void stored_webhook_clear(StoredWebhook *webhook)
{
    g_free(webhook->token);
    g_free(webhook->subscription_id);
    g_free(webhook->subscription_url);
    g_free(webhook->via);
}

gboolean webhook_save_subscription(Store *store, const char *stream_id, const char *id, const char *url,
                                   const char *via, GError **error)
{
    return pool_run(
        store->state,
        "UPDATE streams SET subscription_id = $2, subscription_url = $3, subscription_via = $4 WHERE id = $1"
        " RETURNING CASE WHEN $2 <> subscription_id_offered IS NOT"
        " FALSE THEN pg_notify('weir', 'reconcile') END",
        PG_ARGS(stream_id, id, url, via), error);
}

gboolean webhook_set_state(Store *store, const char *stream_id, const char *state, const char *note,
                           GError **error)
{
    return pool_run(
        store->state,
        "UPDATE streams SET webhook_state = $2, webhook_note = $3,"
        " webhook_state_at = CASE WHEN webhook_state = $2 THEN webhook_state_at ELSE now() END WHERE id = $1",
        PG_ARGS(stream_id, state, note), error);
}

gboolean webhooks_follow_url(Store *store, GError **error)
{
    return pool_run(
        store->state,
        "INSERT INTO jobs (stream_id, kind) SELECT id, 'subscribe' FROM streams WHERE removed_at IS NULL AND"
        " CASE WHEN webhook_open THEN webhook_state IS NULL"
        " OR subscription_url <> $1 || '/hooks/flows/' || webhook_token"
        " ELSE subscription_via IS NOT NULL END ON CONFLICT DO NOTHING",
        PG_ARGS(store->public_url), error);
}

json_t *webhooks_take_new_ids(Store *store, GError **error)
{
    g_autoptr(PGresult) rows =
        pool_query(store->state,
                   "UPDATE streams SET subscription_id_offered = subscription_id"
                   " WHERE subscription_id IS DISTINCT FROM subscription_id_offered"
                   " RETURNING slug, subscription_id, removed_at IS NULL"
                   " AND subscription_id <> coalesce(definition->>'live.provider_webhook_id', '')",
                   PG_NO_ARGS, error);
    if (!rows)
        return NULL;
    json_t *ids = json_object();
    for (int row = 0; row < PQntuples(rows); row++)
        if (pg_flag(rows, row, 2))
            json_object_set_new(ids, pg_text(rows, row, 0), json_string(pg_text(rows, row, 1)));
    return ids;
}
