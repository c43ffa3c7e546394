#include "api/operations/handlers.h"
#include "streams/store/inbox.h"
#include "streams/webhooks/subscriptions.h"

HANDLER(webhook_set_secret)
{
    g_autofree char *secret = g_strstrip(g_strdup(json_text(call->input, "secret")));
    if (!*secret)
        return fail_null(error, ERROR_INVALID, "`secret` is empty");
    return subscription_set_secret(call->store, call->stream_id, secret, error)
               ? json_pack("{ss}", "id", call->stream_id)
               : NULL;
}

HANDLER(webhook_provision)
{
    json_t *result =
        subscription_provision(call->store, call->stream_id, json_flag(call->input, "recreate"), error);
    json_object_set_new(result, "id", json_string(call->stream_id));
    return result;
}

HANDLER(webhook_events)
{
    return reply_counted_page(call, "events",
                              inbox_list(call->store, call->stream_id, json_text(call->input, "status"),
                                         json_int(call->input, "after"), json_int(call->input, "limit"),
                                         error));
}

HANDLER(webhook_retry)
{
    const char *event = json_text(call->input, "event");
    gint64 count;
    if (!inbox_retry(call->store, call->stream_id, event, &count, error))
        return NULL;
    if (event && count == 0)
        return fail_null(error, ERROR_NOT_FOUND, "no failed event has the id `%s`; see `weir webhook events`",
                         event);
    return json_pack("{ss sI}", "id", call->stream_id, "retried", (json_int_t)count);
}
