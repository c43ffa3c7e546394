/* What a log's follower keeps in state. `job` is the follower's. Once it has been taken away, every change
 * here fails with ERROR_CANCELLED, so that a follower that froze cannot undo the work of its successor. */
#pragma once

#include "connectors/log.h"
#include "planner/facts.h"
#include "streams/store/jobs.h"

/* Fills in the rest of `log_state` by its name. The log's row is added if it is new: it comes before anything
 * is made in the source, so that nothing can be left there unknown. *reached is how far the tables that are
 * not stuck have come; see streams/log/stuck.c. */
gboolean following_load_log(Store *store, const Job *job, const Stream *stream, LogState *log_state,
                            gint64 *reached, GError **error);
/* `loss` says why the log had to be made again, or is NULL. */
gboolean following_save_log(Store *store, const Job *job, const LogState *log_state, const char *loss,
                            GError **error);
/* `written` is the newest version that the entity's table is known to hold. */
gboolean following_save_table(Store *store, const Job *job, const char *entity, const json_t *followed,
                              gint64 written, GError **error);
/* Has the entity read again. `shown` is its error until then, and may be NULL.
 *
 * Where rows may have gone, that read also removes those that the source no longer has. After GAP_ROWS it may
 * remove any number, since the log told why. After GAP_UNKNOWN it needs a person's word to remove most of
 * them, and a later gap does not lift that. For example, a source is restored from an empty backup, and then
 * a partition is truncated. The second gap is explained, but must not let the first one empty the table. */
gboolean following_save_gap(Store *store, const Job *job, const char *entity, Gap gap, const char *shown,
                            gint64 written, GError **error);
/* How the entity's columns have changed in the source. */
gboolean following_save_drift(Store *store, const Job *job, const char *entity, const char *drift,
                              GError **error);
/* Clears the conditions of the entities that were stuck, and are no keys of `stuck`. */
gboolean following_clear_unstuck(Store *store, const Job *job, const json_t *stuck, GError **error);
/* That the log is followed under the definition `blob`. `problems` is {entity: why} for the tables that are
 * not. */
gboolean following_save_health(Store *store, const Job *job, const char *log, const char *blob,
                               const json_t *problems, GError **error);

/* What has been written to one table since the last call. */
typedef struct {
    const char *entity;
    gint64 changes, written, rejected;
    gint64 version; /* the newest that it holds */
} FollowedCounts;

/* Every table has been written up to log_state->position, and all but the keys of `stuck` up to `passed`.
 * `counts` is an array of those. */
gboolean following_save_progress(Store *store, const Job *job, const LogState *log_state, gint64 passed,
                                 const json_t *stuck, const GArray *counts, GError **error);

/* That the follower's failures are over. */
gboolean following_save_recovery(Store *store, const Job *job, GError **error);
/* That all which the source committed before the instant `until` has been written. 0 is now. */
gboolean following_save_applied(Store *store, const Job *job, const char *log, gint64 until, GError **error);

/* What the reads of a stream's entities have come to. */
typedef struct {
    json_t *due;       /* an array of those whose read should be queued */
    json_t *unread;    /* {entity: true} for those whose table no read has filled since its last gap */
    json_t *rejecting; /* and for those whose table has ever rejected a row */
} FollowedReads;

gboolean following_load_reads(Store *store, const char *stream_id, FollowedReads *reads, GError **error);
void followed_reads_clear(FollowedReads *reads);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(FollowedReads, followed_reads_clear)
