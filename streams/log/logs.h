/* The jobs that follow, watch and drop a stream's log. */
#pragma once

#include "streams/run/links.h"
#include "streams/store/jobs.h"
#include "streams/store/logs.h"

/* Drops the stream's other logs. */
gboolean logs_drop_unwanted(Links *links, const LiveStream *live, GError **error);

gboolean run_follow(Links *links, Job *job, GError **error);
gboolean run_unfollow(Links *links, Job *job, GError **error);
/* Repeats for as long as the stream has a log, paused or removed though it may be. */
gboolean run_measure_log(Links *links, Job *job, GError **error);
