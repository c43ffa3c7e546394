/* Keeps the provider's subscription equal to a stream's webhook settings. */
#pragma once

#include "streams/run/links.h"
#include "streams/store/jobs.h"

gboolean run_subscribe(Links *links, Job *job, GError **error);
/* Removes the stream's subscription, if it has one. */
gboolean subscription_remove(Links *links, const char *stream_id, GError **error);

/* Subscribes now. {"status": created or existing, "endpoint", "providerWebhookId", "note"}, and "secret" in
 * the one reply in which Weir has just made it up for the sender. */
json_t *subscription_provision(Store *store, const char *stream_id, gboolean recreate, GError **error);
gboolean subscription_set_secret(Store *store, const char *stream_id, const char *secret, GError **error);
