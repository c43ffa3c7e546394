/* A scheduled resync that reads only what has changed, for entities where a whole read is costly.
 * The checkpoint of the last complete read notes where the last backfill ended
 * and when the last whole read began. */
#pragma once

#include "core/schema/checkpoint.h"
#include "streams/run/transfer.h"

/* Turns transfer->load into a partial read from the last backfill on, if the job and `note` allow it. */
void resync_narrow(Transfer *transfer, const Job *job, const ResyncNote *note);
/* The note after a read that began at `started` and gave `watermark`. None exists if the entity has no use
 * for one. */
ResyncNote resync_note(const Transfer *transfer, const ResyncNote *before, gint64 started,
                       const json_t *watermark);
