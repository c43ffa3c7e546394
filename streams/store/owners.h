/* What state knows of who may write a table: this controller's own name for it, what its connections lead to,
 * and takeovers. */
#pragma once

#include "streams/store/store.h"

#define READ_ONLY_TOPIC "read-only" /* of the condition */
#define READ_ONLY_MESSAGE                                                                                    \
    "connection `%s` is marked `read_only`, so nothing is written to it; clear that setting with `weir connection update`"

/* Sets store->installation and store->copy. Call it on each new session that would end with the server,
 * before any job is taken. */
gboolean store_learn_copy(Store *store, Pg *pg, GError **error);

/* A connection, as it was when one of its databases was opened. */
typedef struct {
    char *connection_id, *database;
    gint64 revision;
    json_t *landmarks; /* NULL until they are needed */
} Reach;

/* `database` may be NULL. */
void reach_set(Reach *reach, const char *connection_id, gint64 revision, const char *database);
void reach_clear(Reach *reach);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Reach, reach_clear)

/* JSON null if there are none for that revision. */
json_t *landmarks_load(Store *store, const Reach *reach, GError **error);
gboolean landmarks_save(Store *store, const Reach *reach, const json_t *landmarks, GError **error);
/* {database: landmarks} for the connection as it is now. */
json_t *landmarks_of_connection(Store *store, const char *connection_id, GError **error);

/* {"id", "slug", "now"} for each running stream, by source. */
json_t *takeover_candidates(Store *store, GError **error);
/* Allows each entity's next claim, and has the stream's work tried again at once. */
gboolean takeover_save(Store *store, const char *stream_id, const json_t *source, GError **error);
/* The job with that fence has claimed the entity's table. */
gboolean takeover_use_up(Store *store, const char *stream_id, const char *entity, gint64 fence,
                         GError **error);

/* After a connection was saved. If it is `read_only`, stops the work in hand of the streams that write to it,
 * and gives each a reason; else takes those reasons away. */
gboolean streams_follow_read_only(Store *store, const char *connection_id, const char *name,
                                  gboolean read_only, GError **error);
