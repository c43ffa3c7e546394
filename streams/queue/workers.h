/* A replica's threads: five crews that take jobs, so that long reads hold up neither events, logs nor chores,
 * and a coordinator that keeps their leases and the clock.
 *
 * A crew has so many seats. A job that moves next to no rows for a few seconds is slow: it goes on, but gives
 * up its seat to a relief worker. Nor does it count against the connection that it is not waiting for. So
 * nothing has to know why it is slow, be that a hung server, a rate limit or a turn with a credential.
 *
 * For example, four reads from A to D hang in A. They keep A at its limit, so no fifth starts there. After
 * three seconds a read from B to D starts, although the replica's four seats and D's limit of four were
 * taken.
 *
 * If those four are one stream's, and another stream has waited ten seconds for A, the newest of them is put
 * back in the queue. The other three go on, so that work which is only slow still ends.
 *
 * Ten hanging sources must not put forty sessions on D that way. So beyond the plain limits, a source and a
 * destination start one read at a time between them, and none while two of theirs are slow. */
#pragma once

#include "streams/run/options.h"
#include "streams/store/store.h"

typedef struct Workers Workers;

typedef struct {
    guint readers;
    guint per_connection; /* reads at once, across all replicas */
    guint per_workspace;  /* likewise, slow ones too; 0 for no limit */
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
