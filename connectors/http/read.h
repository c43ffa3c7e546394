/* One read of an entity: its feed, its time windows, its pages and their children. */
#pragma once

#include "connectors/http/source.h"

/* As in Connector. A hook may pass a `spec` of its own making. */
gboolean http_read(HttpSource *source, const EntitySpec *spec, const ReadRequest *request, json_t **watermark,
                   GError **error);
/* That of a read which saw all that changed before `time`. `cursor` may be NULL. */
json_t *http_watermark(const CursorSpec *cursor, gint64 time);
/* The instant from which to read after the read that gave `watermark`; 0 to read everything. */
gint64 http_read_since(const CursorSpec *cursor, const json_t *watermark, gint64 least_overlap);
