/* The jobs that apply a stream's waiting events. streams/store/inbox.h explains parked and refused ones. */
#pragma once

#include "streams/run/links.h"
#include "streams/store/jobs.h"

/* A job with a subject applies the events that are parked for that entity, and one without all others. A
 * stream has only one of these jobs in hand at a time. */
gboolean run_drain(Links *links, Job *job, GError **error);
gboolean run_retry_refused(Links *links, Job *job, GError **error);
