/* The jobs that follow, tend and drop a stream's log. */
#pragma once

#include "streams/run/links.h"
#include "streams/store/jobs.h"
#include "streams/store/logs.h"

/* Takes a reading, and tells from it whether the log has a rival. */
gboolean logs_measure(Links *links, const char *name, LogReading *reading, Rival *rival, GError **error);
/* Fails unless `rival` is none. */
gboolean logs_check_unrivalled(Rival rival, GError **error);
/* Drops the stream's other logs. */
gboolean logs_drop_unwanted(Links *links, const LiveStream *live, GError **error);
/* For a teardown: one last try at each log that the stream's connection has been pointed away from. */
gboolean logs_abandon_former(Links *links, const char *stream_id, GError **error);

gboolean run_follow(Links *links, Job *job, GError **error);
gboolean run_unfollow(Links *links, Job *job, GError **error);
/* Lasts for as long as the stream has a log, paused or removed though it may be. */
gboolean run_tend_log(Links *links, Job *job, GError **error);
/* Repeats until no log is left where the stream's connection used to point. */
gboolean run_drop_former_log(Links *links, Job *job, GError **error);
