/* What a job that is in hand is waiting for. */
#pragma once

#include "streams/store/store.h"

typedef struct {
    ReasonKind kind; /* REASON_NONE when it waits for nothing */
    char *message;
    gint64 since; /* by the monotonic clock */
} Wait;

void wait_clear(Wait *wait);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Wait, wait_clear)

/* Does nothing once the job has been put down or taken over. */
gboolean wait_save(Store *store, gint64 job_id, gint64 fence, const Wait *wait, GError **error);
