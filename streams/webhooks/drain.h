/* The job that applies a stream's waiting events. */
#pragma once

#include "streams/run/links.h"
#include "streams/store/jobs.h"

gboolean run_drain(Links *links, Job *job, GError **error);
