#include "streams/log/logs.h"

enum { MEASURE_EVERY = 15 * G_USEC_PER_SEC };

gboolean logs_drop_unwanted(Links *links, const LiveStream *live, GError **error)
{
    g_autofree char *wanted = log_name(live);
    g_autoptr(GPtrArray) logs = logs_of_stream(links->store, live->stream->id, wanted, error);
    FOR_EACH(const StoredLog, log, logs) {
        Source *source = links_source(links, log->connection_id, log->database, error);
        if (!source || !source->connector->log->drop(source, log->name, error))
            return fail_context(error, "the replication slot and publication %s are still there", log->name);
        if (!log_delete(links->store, live->stream->id, log->name, error))
            return FALSE;
    }
    return logs != NULL;
}

gboolean run_unfollow(Links *links, Job *job, GError **error)
{
    g_autoptr(LiveStream) live = stream_load(links->store, job->stream_id, "", error);
    if (!live)
        return FALSE;
    links_name(links, live->stream->slug);
    if (!logs_drop_unwanted(links, live, error))
        return FALSE;
    return flow_flag(live->stream->flow, "live.log") ||
           log_set_error(links->store, job->stream_id, NULL, error);
}

/* A source that cannot be reached keeps its last figure. The follower, or the teardown, says why. */
static gboolean measure(Links *links, const StoredLog *log, GError **error)
{
    Source *source = links_source(links, log->connection_id, log->database, NULL);
    const LogDriver *driver = source ? source->connector->log : NULL;
    gint64 retained;
    if (!driver || !driver->measure(source, log->name, &retained, NULL)) {
        links_close(links);
        return TRUE;
    }
    if (!log->is_followed && !driver->protect(source, log->name, NULL))
        links_close(links);
    return log_set_retained(links->store, log->name, retained, error);
}

gboolean run_measure_log(Links *links, Job *job, GError **error)
{
    g_autoptr(GPtrArray) logs = logs_of_stream(links->store, job->stream_id, NULL, error);
    FOR_EACH(const StoredLog, log, logs) {
        job->repeats_after = MEASURE_EVERY;
        if (!measure(links, log, error))
            return FALSE;
    }
    return logs != NULL;
}
