/* What the workers and their coordinator share. */
#pragma once

#include "streams/health/watcher.h"
#include "streams/queue/workers.h"
#include "streams/run/links.h"

typedef struct {
    const char *name;
    gboolean grows; /* its jobs never end, so it keeps one worker more than it has jobs */
    GCond called;
    guint calls; /* how often the crew has been told that there may be work */
} Crew;

typedef struct {
    Workers *all;
    Crew *crew;
    GThread *thread;
    Links *links;
    gint64 fence; /* of the job in hand, or 0 */
} Worker;

struct Workers {
    Store *store;
    WorkerOptions options;
    gint32 replica;
    Watcher *watcher;
    GPtrArray *workers;
    GMutex lock; /* for the crews, the list of workers, their fences and `stopping` */
    GCond idle;
    Crew crews[4];
    gboolean stopping;

    GThread *coordinator;
    int wake_fd;
    gint coordinator_stops;
};

void coordinator_start(Workers *all);
/* Has it look at the queue again now. */
void coordinator_wake(Workers *all);
void coordinator_stop(Workers *all);
