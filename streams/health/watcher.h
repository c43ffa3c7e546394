/* A replica's thread that stores what its jobs have been waiting for, and announces changes of health. */
#pragma once

#include "streams/run/links.h"
#include "streams/store/jobs.h"

typedef struct Watcher Watcher;

Watcher *watcher_start(Store *store);
/* Frees it too. */
void watcher_stop(Watcher *watcher);

/* A worker calls these around each job that it does with those links. `crew` outlives the watcher. */
void watcher_begin_job(Watcher *watcher, Links *links, const char *crew, const Job *job);
void watcher_end_job(Watcher *watcher, const Links *links, const Job *job);
