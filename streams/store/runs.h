/* What a run records while it is under way. job_settle() records its end. */
#pragma once

#include "streams/store/jobs.h"

/* Of any stream's; 0 when there is none. A run that is queued later has a higher one. */
gboolean runs_newest_id(Store *store, gint64 *id, GError **error);
/* A few words for its status; NULL clears them. */
void run_set_activity(Store *store, gint64 run_id, const char *activity);
/* Does nothing once the job has been taken over. */
void run_save_counts(Store *store, const Job *job);
/* That it was silent for so many seconds, and then went on. Its entity's next run may be too. */
void run_save_silence(Store *store, gint64 run_id, guint seconds);
/* That the read is delivering again, so its entity's failures of the kinds that pass are over. */
void run_save_recovery(Store *store, const Job *job);
gboolean run_load_counts(Store *store, Job *job, GError **error);
/* What a verification found, as Adapter.compare() gives it. */
gboolean run_save_differences(Store *store, const Job *job, const json_t *found, GError **error);
