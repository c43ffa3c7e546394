/* The warden keeps a stream's log from harming its source.
 *
 * It is a job of its own because the harm is done just when the follower is not there to see it: while the
 * stream is paused, failing, or held up by its destination. Twice a second it has the driver protect
 * the source's writers. Every few seconds it looks at how much the source keeps, and tells any copy of the
 * state that the log is taken. */
#include "streams/log/logs.h"
#include "streams/store/conditions.h"

enum {
    PROTECT_EVERY = 500 * G_TIME_SPAN_MILLISECOND,
    REVIEW_EVERY = 5 * G_USEC_PER_SEC,
    RECONNECT_AFTER = G_USEC_PER_SEC,
    SECONDS_TO_GIVE_UP = 3, /* for which the follower is kept away */
};

typedef struct {
    Links *links;
    const char *stream_id;
    char *log;           /* NULL when the stream has none left */
    gint64 acknowledged; /* at the last reading */
} Warden;

static gboolean give_up(const Warden *warden, const Flow *flow, const LogStanding *standing, char **loss,
                        GError **error)
{
    Links *links = warden->links;
    if (!log_interrupt_follower(links->store, warden->stream_id, SECONDS_TO_GIVE_UP, error))
        return FALSE;
    if (!links->source->connector->log->give_up(links->source, warden->log, error)) {
        links_close(links);
        return FALSE;
    }
    *loss = g_strdup_printf(
        "the log was given up, as the source kept more than `live.log_limit` (%s) for it and it"
        " had not advanced for an hour",
        flow_text(flow, "live.log_limit"));
    g_warning("%s: %s", links->slug, *loss);
    return log_save_given_up(links->store, warden->log, standing->version_base, *loss, error);
}

static gboolean note_kept(const Warden *warden, const Flow *flow, gint64 retained, const char *loss,
                          GError **error)
{
    Store *store = warden->links->store;
    ConditionKey key = {warden->stream_id, NULL, TOPIC_KEPT};
    if (loss) {
        g_autofree char *message = g_strconcat(
            loss,
            "; its tables are read again once the stream is resumed or mended, and an append table lacks the versions in between",
            NULL);
        return condition_set(store, key, REASON_LOG_GAP, message, error);
    }
    if (retained < flow_size(flow, "live.log_limit") / 2)
        return condition_clear(store, key, error);
    g_autofree char *size = g_format_size((guint64)retained);
    g_autofree char *warning = flow_log_warning(flow);
    g_autofree char *message = g_strdup_printf(
        "the source keeps %s of its log for this flow; resume or mend the flow, or end the source's oldest transaction. %s",
        size, warning);
    return condition_set(store, key, REASON_LOG_KEPT, message, error);
}

/* It may be another installation's, whose controller is only down, so it is never dropped. */
static gboolean note_stray(const Warden *warden, const Flow *flow, const LogReading *reading, GError **error)
{
    ConditionKey key = {warden->stream_id, NULL, TOPIC_STRAY};
    if (reading->stray_retained < flow_size(flow, "live.log_limit") / 2)
        return condition_clear(warden->links->store, key, error);
    g_autofree char *size = g_format_size((guint64)reading->stray_retained);
    g_autofree char *message = g_strdup_printf(
        "the source keeps %s for log %s, which no running controller follows; start that controller, or if its state was lost, drop the slot and the publication of that name",
        size, reading->stray);
    return condition_set(warden->links->store, key, REASON_LOG_LEFT, message, error);
}

/* A log with nothing left to send does not stand still, whatever else makes its source keep it. */
static gboolean weigh(Warden *warden, const Flow *flow, GError **error)
{
    Links *links = warden->links;
    LogReading reading;
    Rival rival;
    if (!logs_measure(links, warden->log, &reading, &rival, error) ||
        !note_stray(warden, flow, &reading, error))
        return FALSE;
    gboolean advanced = reading.acknowledged >= reading.end ||
                        (warden->acknowledged && reading.acknowledged > warden->acknowledged);
    warden->acknowledged = reading.acknowledged;
    g_auto(LogStanding) standing = {0};
    if (!log_save_reading(links->store, warden->log, reading.retained, advanced, &standing, error))
        return FALSE;
    if (rival != RIVAL_NONE)
        return TRUE;
    gboolean is_ours = reading.exists && reading.acknowledged <= standing.position;
    if (is_ours &&
        !links->source->connector->log->announce(links->source, warden->log, standing.position, error))
        return FALSE;
    g_autofree char *loss = NULL;
    if (standing.stands_still && reading.retained > flow_size(flow, "live.log_limit") &&
        !give_up(warden, flow, &standing, &loss, error))
        return FALSE;
    return note_kept(warden, flow, reading.retained, loss ? loss : standing.loss, error);
}

/* A source that cannot be reached keeps its last figure. The follower, or the teardown, says why. */
static gboolean review(Warden *warden, GError **error)
{
    Links *links = warden->links;
    g_autoptr(LiveStream) live = stream_load(links->store, warden->stream_id, "", error);
    g_autoptr(GPtrArray) logs = live ? logs_of_stream(links->store, warden->stream_id, NULL, error) : NULL;
    if (!logs)
        return FALSE;
    links_name(links, live->stream->slug);
    g_autofree char *wanted = log_name(live);
    const StoredLog *tended = each_pointer(logs, 0);
    FOR_EACH(const StoredLog, log, logs)
        if (g_strcmp0(log->name, wanted) == 0)
            tended = log;
    g_free(warden->log);
    warden->log = tended ? g_strdup(tended->name) : NULL;
    if (!tended)
        return condition_clear(links->store, (ConditionKey){warden->stream_id, NULL, TOPIC_KEPT}, error) &&
               condition_clear(links->store, (ConditionKey){warden->stream_id, NULL, TOPIC_STRAY}, error);
    return !links_source(links, tended->connection_id, tended->database, NULL) ||
           weigh(warden, live->stream->flow, error);
}

/* This needs nothing of the state database, and so goes on while that is out of reach. */
static gboolean protect_until_review(const Warden *warden, GError **error)
{
    Links *links = warden->links;
    for (gint64 until = g_get_monotonic_time() + REVIEW_EVERY; g_get_monotonic_time() < until;) {
        gboolean acted;
        if (!links->source->connector->log->protect(links->source, warden->log, &acted, error)) {
            links_close(links);
            return fail_context(error, "cannot keep the log from failing the source's writers");
        }
        if (acted) {
            g_warning("%s: a table was taken out of the log, which would have failed its writers",
                      links->slug);
            log_interrupt_follower(links->store, warden->stream_id, 0, NULL);
        }
        if (!host_sleep(&links->source_host, PROTECT_EVERY, error))
            return FALSE;
    }
    return TRUE;
}

/* Trouble is noted and not failed with, as the job must not wait its turn to be tried again. */
gboolean run_tend_log(Links *links, Job *job, GError **error)
{
    Warden warden = {links, job->stream_id, NULL, 0};
    gboolean ok = TRUE;
    while (ok) {
        g_autoptr(GError) trouble = NULL;
        gboolean is_done = review(&warden, &trouble) ? !warden.log : error_is(trouble, ERROR_NOT_FOUND);
        gboolean protects = !is_done && warden.log && links->source &&
                            protect_until_review(&warden, trouble ? NULL : &trouble);
        condition_note(links->store, (ConditionKey){job->stream_id, NULL, TOPIC_WARDEN}, trouble, NULL);
        if (is_done)
            break;
        ok = host_sleep(&links->source_host, protects ? 0 : RECONNECT_AFTER, error);
    }
    g_free(warden.log);
    links_close(links);
    return ok;
}
