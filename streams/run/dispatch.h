/* Finds what a source offers, and turns a trigger into runs. */
#pragma once

#include "streams/run/links.h"
#include "streams/store/streams.h"

/* Asks the source for its catalog, unless it was asked since the instant `since`; or, when `since` is
 * negative, within that many microseconds. 0 always asks. */
gboolean catalog_refresh(Links *links, const char *connection_id, const char *database, gint64 since,
                         GError **error);
/* The stream, with its catalog and its entities' rows brought up to date. */
LiveStream *stream_refresh(Links *links, const char *stream_id, gint64 since, GError **error);

/* Queues runs that a person asked for, of an array of entities or else of all, and returns their ids.
 * `kind` is as for jobs_queue_reads(). `skipped` is given only to verify, and gets the entities that cannot
 * be compared. `failures` gets a {"slug", "error"} for each one that the flow names and the source lacks. */
json_t *dispatch_manual(Store *store, const char *stream_id, const json_t *entities, const char *kind,
                        json_t *skipped, json_t *failures, GError **error);
/* A poll of every stream that is not paused, or of those that read one connection. Returns the runs' ids, and
 * adds
 * {"slug", "error"} to `failures` for each stream whose source cannot be asked, or lacks an entity. */
json_t *dispatch_all(Store *store, const char *source_id, json_t *failures, GError **error);
/* The name by which the stream knows an entity; NULL, with a suggestion, when it has none such. */
const char *stream_entity_name(const LiveStream *live, const char *typed, GError **error);
