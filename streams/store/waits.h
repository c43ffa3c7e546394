/* What jobs are waiting for: in hand, or for a worker. */
#pragma once

#include "streams/store/store.h"

typedef struct {
    ReasonKind kind; /* REASON_NONE when it waits for nothing */
    char *message;
    gint64 since;   /* by the monotonic clock */
    gint64 allowed; /* the seconds that it may be expected to take, or 0 */
} Wait;

Wait wait_copy(const Wait *wait);
void wait_clear(Wait *wait);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Wait, wait_clear)

/* Does nothing once the job has been put down or taken over. */
gboolean wait_save(Store *store, gint64 job_id, gint64 fence, const Wait *wait, GError **error);
/* That the crew has just taken a job, which tells a long queue from one that stands still. */
gboolean taking_save(Store *store, const char *crew, GError **error);
