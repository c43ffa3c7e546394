#include "streams/run/takeover.h"

#include "streams/run/dispatch.h"
#include "streams/run/recognise.h"
#include "streams/store/jobs.h"
#include "streams/store/owners.h"

enum { TAKEOVER_SECONDS = 90 };

/* `since` is as for stream_refresh(). */
static json_t *take_over(Store *store, const char *stream_id, gint64 since, GError **error)
{
    g_autoptr(Links) links = links_new_for(store, TAKEOVER_SECONDS);
    g_autoptr(LiveStream) live = stream_refresh(links, stream_id, since, error);
    if (!live)
        return NULL;
    const Stream *stream = live->stream;
    const json_t *source =
        links_source(links, stream->source_id, flow_text(stream->flow, "source.database"), error)
            ? recognise_source(links, error)
            : NULL;
    if (!source || !takeover_save(store, stream_id, source, error))
        return NULL;
    g_autoptr(json_t) names = json_array();
    FOR_EACH(const Mapping, mapping, live->resolved->mappings)
        if (!live->paused)
            json_array_append_new(names, json_string(mapping->name));
    return jobs_queue_reads(store, stream_id, names, "poll", TRUE, error);
}

json_t *takeover_stream(Store *store, const char *stream_id, GError **error)
{
    return take_over(store, stream_id, 0, error);
}

json_t *takeover_all(Store *store, json_t *failures, GError **error)
{
    g_autoptr(json_t) streams = takeover_candidates(store, error);
    json_t *all = streams ? json_array() : NULL;
    FOR_EACH_JSON(stream, streams) {
        g_autoptr(GError) failure = NULL;
        g_autoptr(json_t) runs = take_over(store, json_text(stream, "id"), json_int(stream, "now"), &failure);
        g_autofree char *message = error_for_status(failure);
        json_array_extend(all, runs);
        if (!runs)
            json_array_append_new(failures,
                                  json_pack("{ss ss}", "slug", json_text(stream, "slug"), "error", message));
    }
    return all;
}
