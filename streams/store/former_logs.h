/* Logs whose connection has had its settings changed, and that may so have been left on another server. Each
 * is kept with the former settings, sealed, until it is known to be gone from there or not to have moved. */
#pragma once

#include "streams/store/store.h"

/* In the transaction that changes the connection, before `sealed` is replaced. */
gboolean former_logs_add(Store *store, Pg *pg, const char *connection_id, const json_t *sealed,
                         GError **error);
/* An array of {"id", "name", "connection", "database", "age"}, with the age in seconds. */
json_t *former_logs_of_stream(Store *store, const char *stream_id, GError **error);
/* {"connector", "config"}, which holds secrets. It is empty if the secret store has lost it. */
json_t *former_log_settings(Store *store, const json_t *former, GError **error);
/* Whether the stream still has that very log, and has not made it again since. */
gboolean former_log_is_current(Store *store, const json_t *former, gboolean *is_current, GError **error);
gboolean former_log_delete(Store *store, const json_t *former, GError **error);
