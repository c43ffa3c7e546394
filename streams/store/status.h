/* Streams and runs as they are shown, but for their health, which streams/health/show.h adds. */
#pragma once

#include "streams/store/store.h"

typedef struct {
    const char *after;           /* a slug: the page starts behind it. May be NULL */
    const char *search;          /* part of a slug or name. May be NULL */
    gboolean failing, attention; /* only those that may have that health */
    gint64 limit;
} StreamFilter;

/* An array, by slug. */
json_t *streams_list(Store *store, const StreamFilter *filter, GError **error);
json_t *stream_summary(Store *store, const char *id, GError **error);
/* With its entities and its last `executions` runs. */
json_t *stream_status(Store *store, const char *id, gint64 executions, GError **error);
/* Newest first, before this id unless it is 0. */
json_t *stream_runs(Store *store, const char *id, gint64 before, gint64 limit, GError **error);
/* {"hour", "rowsRead", "rowsWritten", "rowsRejected", "failures"} for each of the last hours, oldest first.
 */
json_t *stream_activity(Store *store, const char *id, gint64 hours, GError **error);
/* The runs whose ids are in an array. */
json_t *runs_status(Store *store, const json_t *ids, GError **error);
/* Follow-up work of applied plans that is not done yet. */
json_t *chores_pending(Store *store, GError **error);
/* The last verification run of each entity, or of one, with up to `limit` of its keys as "rows". */
json_t *stream_differences(Store *store, const char *id, const char *entity, gint64 limit, GError **error);
