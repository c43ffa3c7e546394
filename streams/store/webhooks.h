/* A stream's webhook address, and the provider's subscription to it. */
#pragma once

#include "streams/store/store.h"

/* Gives the stream that takes webhooks at this address, and its source's connector; NULLs when none does. */
gboolean webhook_find_open(Store *store, const char *token, char **stream_id, char **connector,
                           GError **error);

/* The last parts of all open addresses, as keys. */
json_t *webhooks_open_tokens(Store *store, GError **error);

typedef struct {
    char *token; /* the last part of its address */
    /* The subscription, as far as it is known: the provider's id for it, the address that it points at, and
     * the connection that it was made through. All NULL when there is none. */
    char *subscription_id, *subscription_url, *via;
} StoredWebhook;

gboolean webhook_load(Store *store, const char *stream_id, StoredWebhook *webhook, GError **error);
void stored_webhook_clear(StoredWebhook *webhook);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(StoredWebhook, stored_webhook_clear)
gboolean webhook_save_subscription(Store *store, const char *stream_id, const char *id, const char *url,
                                   const char *via, GError **error);
/* As status shows it. `state` is active, needs-secret or error, or NULL for a closed webhook. */
gboolean webhook_set_state(Store *store, const char *stream_id, const char *state, const char *note,
                           GError **error);

/* Queues work for the streams whose subscription points at another address than this controller's. */
gboolean webhooks_follow_url(Store *store, GError **error);
/* {slug: id} for the subscriptions whose id their flow's file lacks. Each id is given out once, to whichever
 * replica asks first. */
json_t *webhooks_take_new_ids(Store *store, GError **error);
