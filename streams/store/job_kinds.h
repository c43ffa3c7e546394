/* What is known of a kind of job. streams/queue/kinds.c has the one table of them. */
#pragma once

#include "streams/store/store.h"

typedef struct Job Job;
typedef struct Links Links;

/* The workers that take one class of jobs. */
typedef struct {
    const char *name;
    guint workers;     /* in each replica; 0 for as many as --workers says */
    gboolean has_runs; /* its jobs are runs, and the limits on runs apply */
    gboolean grows;    /* its jobs never end, so each has a worker of its own */
    /* A job is slow once it has taken this many seconds without moving that many rows. */
    guint slow_seconds, slow_rows;
} CrewKind;

/* How a failed job is tried again. Times are in seconds. */
typedef struct {
    /* After an error that someone has to mend, such as a missing grant. With 0 it is treated like any other.
     */
    guint first_wait_for_repair;
    guint longest_wait;
    guint longest_metered_wait; /* where the try called a provider, which may count that */
    gboolean gives_up;          /* once its run has failed. Every other job is tried until it succeeds */
} RetryRule;

/* In microseconds. */
gint64 retry_longest_wait(const RetryRule *rule, gboolean metered);

/* The entities that a trigger turns into reads. */
typedef enum {
    DUE_UNREAD,   /* those that await their first load */
    DUE_RETURNED, /* those of them that the source lacked until now */
    DUE_POLL,
    DUE_RESYNC,
} Due;

typedef struct {
    const char *name; /* as it is stored */
    gboolean (*run)(Links *links, Job *job, GError **error);
    const CrewKind *crew;
    const RetryRule *retry;

    gboolean runs_while_paused;
    gboolean promised;         /* by an applied plan, so it shows as pending until it is done */
    gboolean before_teardown;  /* a teardown waits for it */
    gboolean ends_with_stream; /* it is dropped when its flow is removed */

    /* For a read. */
    gboolean whole;    /* it reads every row, and not only the changed ones */
    gboolean compares; /* the table with its source. That keeps no progress, and someone waits for it */
    gboolean repairs;

    Due due; /* for a trigger */
} JobKind;

/* Gives state what its statements need to know of the kinds, which end with a nameless one. Call it before
 * any job is queued. */
gboolean job_kinds_publish(Store *store, const JobKind *kinds, GError **error);
