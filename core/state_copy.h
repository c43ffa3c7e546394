/* Telling a state database from a copy of it.
 *
 * A backup that is restored has the same streams as its original, and so claims the same tables and slots.
 * If the original is gone, it should simply go on. If the original still runs, it must stay away. Nothing in
 * the copied rows can say which it is, so each copy gets a number, and looks for signs of another's life.
 *
 * The number is the instant at which a controller first found the state in a new home: another database, or
 * another run of its server. All replicas of one state have the same. A controller that was running when the
 * server restarted or failed over knows that it is still the same state, and keeps the number. A restart with
 * no such witness makes a new copy whose original is gone, which does no harm.
 *
 * Whatever a worker holds elsewhere carries its copy's number: its sessions in their names, and its tables in
 * their records. Then:
 *
 * - Within one copy, fences decide. A successor ends a frozen worker's session at once.
 * - Another copy's session is never ended while it shows signs of life, and what it holds is left alone.
 * - A copy that has been silent for COPY_SILENCE_SECONDS is taken to be gone. adapters/owner.h has the longer
 *   wait for a table that is polled.
 * - `weir sync takeover` overrides this, for what was held when it was given.
 *
 * For example, production is copy 100, and is loading a table. Its state is dumped, restored and started, and
 * becomes copy 250. That finds the load among its jobs, with no replica, and claims it with a higher fence.
 * But the table's record says that copy 100 wrote a second ago, so 250 waits. Had production died, 250 would
 * have gone on from the checkpoint half a minute after that last write. */
#pragma once

#include <glib.h>

/* 0 where it is not known, as in what release 0.1.0 wrote. That counts as one's own. */
typedef gint64 StateCopy;

enum { COPY_SILENCE_SECONDS = 30 };

static inline gboolean is_another_copy(StateCopy theirs, StateCopy ours)
{
    return theirs && theirs != ours;
}
