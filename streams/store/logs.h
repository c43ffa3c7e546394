/* The logs that streams have made in their sources. A row stays until its log is gone from the source. */
#pragma once

#include "core/reason.h"
#include "streams/store/streams.h"

/* The topics of a log's conditions. */
#define TOPIC_FOLLOW "follow" /* why it, or a table in it, is not followed */
#define TOPIC_STUCK "log-stuck"
#define TOPIC_KEPT "log-kept"
#define TOPIC_STRAY "log-stray"
#define TOPIC_WARDEN "log-warden"

/* Of the log that the stream should have; NULL for none. */
char *log_name(const LiveStream *live);

typedef struct {
    char *name, *connection_id;
    char *database; /* or NULL */
} StoredLog;

/* A stream's logs, the newest first, but for the one named `except`, which may be NULL. */
GPtrArray *logs_of_stream(Store *store, const char *stream_id, const char *except, GError **error);
/* TRUE also when that cannot be told. */
gboolean log_is_stored(Store *store, const char *name);
/* Also forgets what its follower knew of the stream's entities. */
gboolean log_delete(Store *store, const char *stream_id, const char *name, GError **error);
/* `script` is the SQL that the source's owner should run; NULL or "" for none. */
gboolean log_set_script(Store *store, const char *name, const char *script, GError **error);
/* For a stream that follows no log: clears the follower's conditions. */
gboolean log_clear_errors(Store *store, const char *stream_id, GError **error);

/* Stops the stream's follower, if it is in hand. It starts again after `seconds`. */
gboolean log_interrupt_follower(Store *store, const char *stream_id, guint seconds, GError **error);

/* What state has of a log, once a reading has been added to it. */
typedef struct {
    gint64 version_base, position;
    gboolean stands_still; /* it has not advanced for an hour */
    char *loss;            /* why it was given up, until it is made again; else NULL */
} LogStanding;

gboolean log_save_reading(Store *store, const char *name, gint64 retained, gboolean advanced,
                          LogStanding *standing, GError **error);
void log_standing_clear(LogStanding *standing);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(LogStanding, log_standing_clear)
/* Has the follower make the log again, unless it has done so since `version_base`. */
gboolean log_save_given_up(Store *store, const char *name, gint64 version_base, const char *loss,
                           GError **error);

/* A rival is another controller that follows the same log, as the original does when this one was started
 * from a copy of its state. A position is stored before the source hears of it, so whoever claims a later one
 * is a rival. */
typedef enum {
    RIVAL_NONE,
    RIVAL_LATELY, /* within the last RIVAL_MINUTES, so it may only be restarting */
    RIVAL_PRESENT,
} Rival;

enum { RIVAL_MINUTES = 5 };

/* `claimed` must come from a reading that was taken before this call. */
gboolean log_find_rival(Store *store, const char *name, gint64 claimed, Rival *rival, GError **error);

/* How far the log with that version base has been written to the entity's table. */
gboolean log_position_of(Store *store, const char *name, gint64 version_base, const char *entity,
                         gint64 *position, GError **error);

/* How far the follower is with an entity that is waiting to be read. */
typedef struct {
    gboolean is_taken_in; /* in this log, under the stream's present definition */
    gint64 version_base;  /* of the log */
    gint64 failures;      /* of the follower's job */
    char *failure;        /* the last of them, or NULL */
    ReasonKind reason;    /* of that failure */
    char *stuck;          /* why the entity's changes cannot be written, or NULL */
    ReasonKind stuck_reason;
} LogReadiness;

gboolean log_readiness(Store *store, const char *stream_id, const char *entity, const char *name,
                       LogReadiness *readiness, GError **error);
void log_readiness_clear(LogReadiness *readiness);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(LogReadiness, log_readiness_clear)
