/* Dropping the logs that a stream no longer wants, unless they turn out to be another controller's. */
#include "streams/log/logs.h"

gboolean logs_measure(Links *links, const char *name, LogReading *reading, Rival *rival, GError **error)
{
    if (links->source->connector->log->measure(links->source, name, reading, error))
        return log_find_rival(links->store, name, reading->claimed, rival, error);
    links_close(links);
    return FALSE;
}

gboolean logs_check_unrivalled(Rival rival, GError **error)
{
    if (rival == RIVAL_NONE)
        return TRUE;
    fail_as(
        error, ERROR_CONFLICT,
        "another controller %s this log, with a newer copy of this one's state, so it is left alone. If that one"
        " is gone for good, this one goes on after %d minutes, or at `weir sync takeover`",
        rival == RIVAL_PRESENT ? "follows" : "has just been following", RIVAL_MINUTES);
    return fail_because(error, REASON_IN_USE);
}

static gboolean drop(Links *links, const char *stream_id, const StoredLog *log, GError **error)
{
    LogReading reading;
    Rival rival;
    Source *source = links_source(links, log->connection_id, log->database, error);
    if (!source || !logs_measure(links, log->name, &reading, &rival, error))
        return FALSE;
    if (rival == RIVAL_PRESENT) {
        g_warning("%s: log %s stays in the source, as another controller follows it", links->slug, log->name);
        return TRUE;
    }
    return logs_check_unrivalled(rival, error) &&
           (!reading.is_in_use || log_interrupt_follower(links->store, stream_id, 0, error)) &&
           source->connector->log->drop(source, log->name, error);
}

gboolean logs_drop_unwanted(Links *links, const LiveStream *live, GError **error)
{
    g_autofree char *wanted = log_name(live);
    g_autoptr(GPtrArray) logs = logs_of_stream(links->store, live->stream->id, wanted, error);
    FOR_EACH(const StoredLog, log, logs) {
        if (!drop(links, live->stream->id, log, error))
            return fail_context(error, "what the source keeps for log %s is still there", log->name);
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
    return flow_flag(live->stream->flow, "live.log") || log_clear_errors(links->store, job->stream_id, error);
}
