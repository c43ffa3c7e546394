/* The controller's side of a Host's `renew` and `run_alone`: one at a time for a connection, on any replica.
 */
#pragma once

#include "streams/store/store.h"

/* For the config that the user gave as `given`, whether or not it is stored under `id` yet. */
gboolean renew_given(Store *store, const char *id, const json_t *given, const Host *host, Renewal renewal,
                     gpointer context, GError **error);
gboolean run_alone(Store *store, const char *id, const Host *host, gint64 longest, Work work,
                   gpointer context, GError **error);
