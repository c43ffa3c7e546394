/* The log of who did what. */
#pragma once

#include "streams/store/store.h"

/* Its outcome is `unknown` until it is set. Entries are kept for 400 days. */
gboolean audit_add(Store *store, const char *caller, const char *operation, const json_t *input,
                   gint64 *entry, GError **error);
void audit_end(Store *store, gint64 entry, const char *outcome);
/* Newest first, before this id unless it is 0. */
json_t *audit_list(Store *store, gint64 before, gint64 limit, GError **error);
