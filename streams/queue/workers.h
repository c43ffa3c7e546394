/* A replica's threads: four crews that take jobs, so that long reads hold up neither events, logs nor chores,
 * and a coordinator that keeps their leases and the clock. */
#pragma once

#include "streams/run/options.h"
#include "streams/store/store.h"

typedef struct Workers Workers;

typedef struct {
    guint readers;
    guint per_connection; /* reads at once, across all replicas */
    RunOptions runs;
    gboolean scheduled; /* FALSE to fire no schedule */
    /* Optional. Told of each notification that is not about jobs, on the coordinator's thread. */
    void (*on_notice)(const char *notice, gpointer context);
    gpointer context;
} WorkerOptions;

Workers *workers_start(Store *store, const WorkerOptions *options);
/* Lets each worker commit the batch in hand, hands the leases back, and frees everything. */
void workers_stop(Workers *all);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Workers, workers_stop)
