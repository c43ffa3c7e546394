/* Drops a log on the server that its connection has been pointed away from.
 *
 * New settings may only be a new password or another name for the same server, and the log must then go on
 * unharmed. Or they may be a typo. So nothing is dropped until both ends have answered, and differ. */
#include "streams/log/logs.h"
#include "streams/store/conditions.h"
#include "streams/store/former_logs.h"

enum {
    LEFT_WITHIN = 60,      /* seconds, by this controller's own follower */
    TRIED_FOR = 24 * 3600, /* seconds, after which the server is taken to be gone */
    SOON = G_USEC_PER_SEC,
    LATER = 30 * G_USEC_PER_SEC,
};

static Source *open_former(Links *links, const json_t *former, GError **error)
{
    g_autoptr(json_t) sealed = former_log_settings(links->store, former, error);
    const json_t *config = json_object_get(sealed, "config");
    if (sealed && !config)
        return fail_null(error, ERROR_INVALID, "the secret store no longer has its settings");
    Drivers drivers;
    if (!config || !drivers_find(links->store, json_text(sealed, "connector"), &drivers, error))
        return NULL;
    return drivers.connector->open(drivers.connector, config, json_text(former, "database"),
                                   &links->source_host, error);
}

/* A connection that has been removed leads nowhere, and leaves the reading empty. */
static gboolean measure_present(Links *links, const json_t *former, LogReading *reading, GError **error)
{
    g_autoptr(GError) failure = NULL;
    Source *source =
        links_source(links, json_text(former, "connection"), json_text(former, "database"), &failure);
    *reading = (LogReading){0};
    if (source)
        return source->connector->log->measure(source, json_text(former, "name"), reading, error);
    return error_is(failure, ERROR_NOT_FOUND) || fail_with(error, &failure);
}

static gboolean drop_if_moved(Links *links, const char *stream_id, const json_t *former, GError **error)
{
    const char *name = json_text(former, "name");
    LogReading here, there;
    gboolean is_current;
    if (!measure_present(links, former, &here, error) ||
        !former_log_is_current(links->store, former, &is_current, error))
        return FALSE;
    g_autoptr(GError) failure = NULL;
    g_autoptr(Source) source = open_former(links, former, &failure);
    if (!source)
        return (here.exists && is_current) || fail_with(error, &failure);
    const LogDriver *driver = source->connector->log;
    if (!driver->measure(source, name, &there, error))
        return FALSE;
    if (there.place == here.place)
        return TRUE;
    if (!there.is_in_use)
        return driver->drop(source, name, error);
    /* The follower may be too busy to notice that its connection has changed. */
    if (is_current && json_int(former, "age") < LEFT_WITHIN &&
        !log_interrupt_follower(links->store, stream_id, 0, error))
        return FALSE;
    if (json_int(former, "age") < LEFT_WITHIN)
        return fail_as(error, ERROR_CONFLICT, "it is still in use");
    g_warning("%s: log %s stays on its former server, as another controller follows it there", links->slug,
              name);
    return TRUE;
}

/* Leaves in *trouble why some log is still to be dropped. */
static gboolean try_each(Links *links, const char *stream_id, gboolean is_last_try, GError **trouble,
                         GError **error)
{
    g_autoptr(json_t) all = former_logs_of_stream(links->store, stream_id, error);
    FOR_EACH_JSON(former, all) {
        g_autoptr(GError) failure = NULL;
        if (!drop_if_moved(links, stream_id, former, &failure)) {
            links_close(links);
            fail_context(&failure, "the server that the connection pointed at before may still keep log %s",
                         json_text(former, "name"));
        }
        if (error_is(failure, ERROR_CANCELLED))
            return fail_with(error, &failure);
        if (failure && !is_last_try && json_int(former, "age") < TRIED_FOR) {
            g_clear_error(trouble);
            fail_with(trouble, &failure);
            continue;
        }
        if (failure)
            g_warning("%s: %s; if it does, drop it there", links->slug, failure->message);
        if (!former_log_delete(links->store, former, error))
            return FALSE;
    }
    return all != NULL;
}

gboolean logs_abandon_former(Links *links, const char *stream_id, GError **error)
{
    return try_each(links, stream_id, TRUE, NULL, error);
}

/* The stream delivers all the same, so a server that is out of reach does not fail the job. */
gboolean run_drop_former_log(Links *links, Job *job, GError **error)
{
    g_autoptr(LiveStream) live = stream_load(links->store, job->stream_id, "", error);
    if (!live)
        return FALSE;
    links_name(links, live->stream->slug);
    g_autoptr(GError) trouble = NULL;
    if (!try_each(links, job->stream_id, FALSE, &trouble, error))
        return FALSE;
    ConditionKey key = {job->stream_id, NULL, "log-left"};
    if (!trouble)
        return condition_clear(links->store, key, error);
    gboolean is_being_left = error_is(trouble, ERROR_CONFLICT);
    job->repeats_after = is_being_left ? SOON : LATER;
    return is_being_left || condition_set(links->store, key, REASON_LOG_LEFT, trouble->message, error);
}
