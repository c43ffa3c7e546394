#include "api/operations/handlers.h"
#include "streams/health/show.h"
#include "streams/run/dispatch.h"
#include "streams/run/inspect.h"
#include "streams/run/takeover.h"
#include "streams/store/entities.h"
#include "streams/store/findings.h"
#include "streams/store/jobs.h"
#include "streams/store/runs.h"

HANDLER(flow_list_handler)
{
    StreamFilter filter = {json_text(call->input, "after"), json_text(call->input, "search"),
                           json_flag(call->input, "failing"), json_flag(call->input, "attention"),
                           json_int(call->input, "limit")};
    return reply_page(call, "flows", "slug", health_list(call->store, &filter, error));
}

HANDLER(flow_status_handler)
{
    json_t *status = health_add(
        call->store, stream_status(call->store, call->stream_id, json_int(call->input, "executions"), error),
        error);
    gboolean has_backlog = json_int(json_object_get(status, "webhook"), "backlog") > 0;
    g_autoptr(json_t) backlog = has_backlog ? stream_backlog(call->store, call->stream_id, NULL) : NULL;
    FOR_EACH_JSON(entity, json_object_get(status, "entities"))
        json_object_set_new(entity, "backlog", json_integer(json_int(backlog, json_text(entity, "entity"))));
    return status;
}

HANDLER(flow_runs)
{
    return reply_page(call, "runs", "id",
                      stream_runs(call->store, call->stream_id, json_int(call->input, "after"),
                                  json_int(call->input, "limit"), error));
}

HANDLER(flow_activity)
{
    return reply_with("hours",
                      stream_activity(call->store, call->stream_id, json_int(call->input, "hours"), error));
}

HANDLER(flow_row_counts)
{
    return stream_row_counts(call->store, call->stream_id, json_flag(call->input, "refresh"), error);
}

HANDLER(flow_schema_health)
{
    return stream_schema_health(call->store, call->stream_id, error);
}

HANDLER(flow_rejects)
{
    gint64 offset = json_int(call->input, "after"), limit = json_int(call->input, "limit");
    return reply_counted_page(call, "rejects",
                              stream_rejects(call->store, call->stream_id, offset, limit, error));
}

static json_t *queue_runs(const OperationCall *call, const char *kind, json_t *skipped, GError **error)
{
    gint64 newest;
    if (!runs_newest_id(call->store, &newest, error))
        return NULL;
    g_autoptr(json_t) failures = json_array();
    json_t *runs = dispatch_manual(call->store, call->stream_id, json_object_get(call->input, "entities"),
                                   kind, skipped, failures, error);
    if (!runs)
        return NULL;
    gboolean joined = FALSE;
    FOR_EACH_JSON(run, runs)
        joined |= json_integer_value(run) <= newest;
    return json_pack("{ss sO? so sb sO}", "id", call->stream_id, "runId", json_array_get(runs, 0), "runIds",
                     runs, "resumed", joined, "failures", failures);
}

HANDLER(flow_run)
{
    return queue_runs(call, "poll", NULL, error);
}

HANDLER(flow_backfill)
{
    return queue_runs(call, json_flag(call->input, "force") ? "forced-backfill" : "backfill", NULL, error);
}

HANDLER(flow_verify)
{
    gboolean repair = json_flag(call->input, "repair");
    g_autoptr(json_t) skipped = json_array();
    json_t *reply = queue_runs(call,
                               !repair                           ? "verify"
                               : json_flag(call->input, "force") ? "forced-repair"
                                                                 : "repair",
                               skipped, error);
    if (reply)
        json_object_update_new(reply, json_pack("{sb sO}", "repair", repair, "skipped", skipped));
    return reply;
}

HANDLER(flow_differences)
{
    return reply_with("entities",
                      stream_differences(call->store, call->stream_id, json_text(call->input, "entity"),
                                         json_int(call->input, "limit"), error));
}

HANDLER(flow_takeover)
{
    json_t *runs = takeover_stream(call->store, call->stream_id, error);
    return runs ? json_pack("{ss so}", "id", call->stream_id, "runIds", runs) : NULL;
}

HANDLER(workspace_takeover)
{
    g_autoptr(json_t) failures = json_array();
    json_t *runs = takeover_all(call->store, failures, error);
    return runs ? json_pack("{so sO}", "runIds", runs, "failures", failures) : NULL;
}

static json_t *set_paused(const OperationCall *call, gboolean paused, GError **error)
{
    return jobs_pause(call->store, call->stream_id, paused, error)
               ? json_pack("{ss sb}", "id", call->stream_id, "paused", paused)
               : NULL;
}

HANDLER(flow_pause)
{
    g_autoptr(LiveStream) live = stream_load(call->store, call->stream_id, "", error);
    json_t *reply = live ? set_paused(call, TRUE, error) : NULL;
    if (reply && flow_flag(live->stream->flow, "live.log")) {
        g_autofree char *warning = flow_log_warning(live->stream->flow);
        json_object_set_new(reply, "warning",
                            json_sprintf("The source keeps its log meanwhile. %s.", warning));
    }
    return reply;
}

HANDLER(flow_resume)
{
    return set_paused(call, FALSE, error);
}

HANDLER(flow_dismiss)
{
    if (!findings_dismiss(call->store, call->stream_id, error))
        return NULL;
    return health_add(call->store, stream_summary(call->store, call->stream_id, error), error);
}

HANDLER(flow_cancel)
{
    g_autoptr(LiveStream) live = stream_load(call->store, call->stream_id, NULL, error);
    g_autoptr(json_t) which = json_array();
    if (!live)
        return NULL;
    FOR_EACH_JSON(typed, json_object_get(call->input, "entities")) {
        const char *name = stream_entity_name(live, json_string_value(typed), error);
        if (!name)
            return NULL;
        json_array_append_new(which, json_pack("{ss ss}", "stream", call->stream_id, "entity", name));
    }
    if (json_array_size(which) == 0)
        json_array_append_new(which, json_pack("{ss}", "stream", call->stream_id));
    gint64 count = 0;
    return entities_cancel_reads(call->store, which, &count, error)
               ? json_pack("{ss sI}", "id", call->stream_id, "cancelled", (json_int_t)count)
               : NULL;
}

HANDLER(list_runs)
{
    return reply_with("runs", runs_status(call->store, json_object_get(call->input, "ids"), error));
}
