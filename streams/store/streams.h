/* Reading streams from state. */
#pragma once

#include "planner/resolved_flow.h"
#include "streams/store/store.h"

/* One stream, laid over its connections as they are now. */
typedef struct {
    Stream *stream;
    gboolean paused, removed, webhook_open;
    json_t *entities; /* by name: {"table", "place", "epoch", "rebuild", "retired", "missing", "inDoubt",
                         "gap", "followed", "logWritten", "takeover"} */
    ResolvedFlow *resolved;
} LiveStream;

/* With `only`, just that entity's row is read and there is no resolved flow. */
LiveStream *stream_load(Store *store, const char *id, const char *only, GError **error);
void live_stream_free(LiveStream *live);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(LiveStream, live_stream_free)

/* Changes with the stream's definition, its connections, and its entities' tables. */
char *stream_fingerprint(Store *store, const char *id, GError **error);

/* Every running stream, by slug. */
GHashTable *streams_load(Store *store, GError **error);
/* Facts.tables for an array of slugs. */
json_t *streams_tables(Store *store, const json_t *slugs, GError **error);

/* The id of the stream that has this id, slug or name, or is the only one with it as part of one. */
char *stream_find(Store *store, const char *text, GError **error);

/* A stream that is neither paused nor being torn down. */
typedef struct {
    char *id, *slug;
} ActiveStream;

/* All of them, or those that read one connection, by source. Sets *now by the state database's clock. */
GPtrArray *streams_active(Store *store, const char *source_id, gint64 *now, GError **error);

/* The last step of a teardown. Sets *set_aside to the number of failed events that went with it, or to -1 if
 * the stream was gone already. */
gboolean stream_delete(Store *store, const char *id, gint64 *set_aside, GError **error);
