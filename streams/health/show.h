/* Streams as they are shown, with their health. */
#pragma once

#include "streams/store/status.h"

/* As streams_list(). With `failing` or `attention`, only streams of that health. */
json_t *health_list(Store *store, const StreamFilter *filter, GError **error);
/* Takes what stream_summary() or stream_status() gave, which may be NULL, and adds "health", "reasons" and
 * "error". Its "state" becomes "error" if it is failing. */
json_t *health_add(Store *store, json_t *stream, GError **error);
/* {"unwell", "moreUnwell"}: a few streams that are failing, then a few that need attention, and whether any
 * are left out. */
json_t *health_overview(Store *store, GError **error);
/* By stream id, what health_judge() says of every stream that has a reason, and perhaps of others. */
json_t *health_of_all(Store *store, GError **error);
