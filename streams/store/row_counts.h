/* The last count of the rows in a stream's tables, as {"counts": {entity: rows}, "countedAt"}. */
#pragma once

#include "streams/store/store.h"

/* JSON null when there is none from the last minute. */
json_t *row_counts_recent(Store *store, const char *stream_id, GError **error);
json_t *row_counts_save(Store *store, const char *stream_id, const json_t *counts, GError **error);
