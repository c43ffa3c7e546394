/* How a read of a table joins the log that is followed into the same table.
 *
 * The follower writes changes all the time, and never waits for a read. So the two race, and versions must
 * decide: a change has the position of its commit, and every row of a read has one position, chosen so that
 * whichever is newer wins. Three steps see to that.
 *
 * 1. The read waits until the follower has taken the table in. From then on, no change to it is missed.
 * 2. It waits until all that the source has committed is in its table, and takes that position as
 *    the version of its rows. Whatever is committed later has a higher one, and wins over the read.
 *    Whatever came earlier is in its snapshot, since the follower writes no change that is not yet visible.
 * 3. The connector takes its snapshot, and sends no row until every change that the snapshot sees has been
 *    written too. So no change lands after a row that is newer than it.
 *
 * For example, the read takes position 100. A row becomes B at 110, before the snapshot, and C at 130, after
 * it. The read brings B with version 100. By step 3 the table has B@110 by then, or even C@130, and keeps
 * that. Without step 3, a row that became A at 105 would go from the read's B@100 back to A@105, until B@110
 * came. */
#pragma once

#include "streams/run/transfer.h"

/* Opens the job's entity for a read. If its log is followed, also takes steps 1 and 2. */
Transfer *transfer_open_for_read(Links *links, const Job *job, GError **error);
