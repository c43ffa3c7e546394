/* What the workers and their coordinator share. */
#pragma once

#include "streams/health/watcher.h"
#include "streams/queue/kinds.h"
#include "streams/queue/workers.h"
#include "streams/run/links.h"

typedef struct {
    const CrewKind *kind;
    guint seats; /* how many of its workers may be at work, not counting those with slow jobs */
    GCond called;
    guint calls; /* how often the crew has been told that there may be work */
} Crew;

typedef enum {
    WORKER_IDLE,
    WORKER_SEATED, /* it is asking for a job, or has one */
    WORKER_SLOW,   /* its job is slow, so another worker may have its seat */
} WorkerState;

typedef struct {
    Workers *all;
    Crew *crew;
    GThread *thread;
    Links *links;
    WorkerState state;
    gint64 fence; /* of the job in hand, or 0 */
    /* When that job was last seen to keep its crew's pace, by the monotonic clock; and its rows by then. */
    gint64 paced_at;
    guint paced_rows;
} Worker;

struct Workers {
    Store *store;
    WorkerOptions options;
    gint32 replica;
    Watcher *watcher;
    GPtrArray *workers;
    GPtrArray *retired; /* threads that have yet to be joined */
    GMutex lock;        /* for the crews, the list of workers, what they are doing and `stopping` */
    GCond idle;
    Crew crews[CREW_COUNT];
    gboolean stopping;

    GThread *coordinator;
    int wake_fd;
    gint coordinator_stops;
};

void coordinator_start(Workers *all);
/* Has it look at the queue again now. */
void coordinator_wake(Workers *all);
void coordinator_stop(Workers *all);
