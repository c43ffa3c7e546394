/* Whether a job is tried again, and when. */
#pragma once

#include "streams/store/jobs.h"

/* Ends the job, or queues it again, by how it went. `failure` is NULL for a success. */
gboolean job_put_down(Store *store, const Job *job, const GError *failure, GError **error);
