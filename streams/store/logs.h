/* The logs that streams have made in their sources. A row stays until its log is gone from the source. */
#pragma once

#include "streams/store/streams.h"

/* Of the log that the stream should have; NULL for none. */
char *log_name(const LiveStream *live);

typedef struct {
    char *name, *connection_id;
    char *database;       /* or NULL */
    gboolean is_followed; /* a worker has the stream's follower in hand */
} StoredLog;

/* A stream's logs, but for the one named `except`, which may be NULL. */
GPtrArray *logs_of_stream(Store *store, const char *stream_id, const char *except, GError **error);
/* TRUE also when that cannot be told. */
gboolean log_is_stored(Store *store, const char *name);
/* Also forgets what its follower knew of the stream's entities. */
gboolean log_delete(Store *store, const char *stream_id, const char *name, GError **error);
gboolean log_set_retained(Store *store, const char *name, gint64 bytes, GError **error);
/* Why the stream's log is not followed; NULL clears that. */
gboolean log_set_error(Store *store, const char *stream_id, const char *message, GError **error);

/* How far the follower is with an entity that is waiting to be read. */
typedef struct {
    gboolean is_taken_in; /* in this log, under the stream's present definition */
    gint64 version_base;  /* of the log */
    gint64 failures;      /* of the follower's job */
    char *failure;        /* the last of them, or NULL */
} LogReadiness;

gboolean log_readiness(Store *store, const char *stream_id, const char *entity, const char *name,
                       LogReadiness *readiness, GError **error);
void log_readiness_clear(LogReadiness *readiness);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(LogReadiness, log_readiness_clear)
