#include "streams/teardown/teardown.h"

#include "streams/log/logs.h"
#include "streams/run/claim.h"
#include "streams/store/entities.h"
#include "streams/webhooks/signing.h"
#include "streams/webhooks/subscriptions.h"

/* A checkpoint that cannot be removed is harmless, as no other stream will use it. So a destination that is
 * gone for good does not hold up a teardown for ever. */
enum { MOST_ATTEMPTS = 6 };

static gboolean forget(Links *links, const Job *job, const Stream *stream, const char *entity,
                       const json_t *place, GError **error)
{
    g_autoptr(GError) failure = NULL;
    Target target = {.schema = json_text(place, "schema"),
                     .table = json_text(place, "table"),
                     .stream_id = job->stream_id,
                     .entity = entity,
                     .fence = job->fence,
                     .applicant = applicant_of(links->store, stream)};
    const char *connection_id = json_text(place, "connection");
    Destination *destination =
        claim_check_writable(links->store, connection_id, &failure)
            ? links_destination(links, connection_id, json_text(place, "database"), &failure)
            : NULL;
    if (destination && destination->adapter->forget(destination, &target, &failure))
        return TRUE;
    links_close(links);
    if (error_is(failure, ERROR_CANCELLED) || error_is(failure, ERROR_BLOCKED) ||
        (error_is(failure, ERROR_TRANSIENT) && job->failures < MOST_ATTEMPTS))
        return fail_with(error, &failure);
    g_warning("the checkpoint of %s.%s stays behind: %s", target.schema, target.table, failure->message);
    return TRUE;
}

gboolean run_forget(Links *links, Job *job, GError **error)
{
    g_autoptr(json_t) place = json_parse(job->subject, strlen(job->subject), error);
    g_autofree char *entity = g_strdup(json_text(place, "entity"));
    g_autoptr(LiveStream) live = place ? stream_load(links->store, job->stream_id, entity, error) : NULL;
    if (!live)
        return FALSE;
    links_name(links, live->stream->slug);
    json_object_del(place, "entity");
    gboolean selected_again =
        json_equal(place, json_object_get(json_object_get(live->entities, entity), "place"));
    return selected_again || forget(links, job, live->stream, entity, place, error);
}

static gboolean check_events_applied(Store *store, const char *stream_id, GError **error)
{
    gboolean waits;
    if (!jobs_hold_up_teardown(store, stream_id, &waits, error))
        return FALSE;
    return !waits || fail_as(error, ERROR_TRANSIENT, "waiting for its acknowledged events to be applied");
}

gboolean run_teardown(Links *links, Job *job, GError **error)
{
    Store *store = links->store;
    g_autoptr(LiveStream) live = stream_load(store, job->stream_id, NULL, error);
    if (!live)
        return FALSE;
    links_name(links, live->stream->slug);
    if (!logs_drop_unwanted(links, live, error) || !logs_abandon_former(links, job->stream_id, error) ||
        !check_events_applied(store, job->stream_id, error) ||
        !subscription_remove(links, job->stream_id, error))
        return FALSE;
    const char *entity;
    json_t *row;
    json_object_foreach(live->entities, entity, row)
        if (!forget(links, job, live->stream, entity, json_object_get(row, "place"), error))
            return FALSE;
    gint64 set_aside;
    if (!signing_secret_delete(store, job->stream_id, error) ||
        !stream_delete(store, job->stream_id, &set_aside, error))
        return FALSE;
    if (set_aside >= 0)
        g_message("%s: torn down, with %" G_GINT64_FORMAT " set-aside events; its tables stay",
                  live->stream->slug, set_aside);
    return TRUE;
}
