/* Whether a job is tried again, and when. */
#pragma once

#include "streams/store/jobs.h"

/* What one try of a job took. */
typedef struct {
    gint64 duration; /* in microseconds */
    gboolean moved_rows;
    gboolean was_metered; /* it called a provider */
} TryCost;

/* By how the try went. `failure` is NULL for a success. The outcome's `error` and `reason` are left unset. */
JobOutcome job_outcome(const Job *job, const GError *failure, const TryCost *cost);
/* Ends the job, or queues it again. */
gboolean job_put_down(Store *store, const Job *job, const GError *failure, const TryCost *cost,
                      GError **error);
