#include "streams/webhooks/drain.h"

#include "core/schema/checkpoint.h"
#include "streams/run/write.h"
#include "streams/store/entities.h"
#include "streams/store/inbox.h"

enum {
    GATHERING =
        100 * G_TIME_SPAN_MILLISECOND, /* a busy stream's events are applied in groups this far apart */
    FETCH_EVERY = G_USEC_PER_SEC / 2,
    MOST_LAST_FETCHES = 3,
    TURN = 5 * G_USEC_PER_SEC, /* after which other streams get theirs, and a changed flow is noticed */
};

typedef struct {
    Links *links;
    Job *job;
    LiveStream *live;
    Transfer *transfer; /* of the entity that was written last */
    gint64 applied;     /* the number of the last event that its table holds */
    json_t *in_doubt;   /* entities, as keys */
    gint64 last_fetch;

    EventGroup *group;
    GArray *members; /* the group's events that are being decoded, by index */
} Drain;

static gboolean open_transfer(Drain *drain, const char *entity, GError **error)
{
    if (drain->transfer && g_str_equal(drain->transfer->mapping->name, entity))
        return TRUE;
    g_clear_pointer(&drain->transfer, transfer_free);
    g_autoptr(Transfer) transfer = transfer_open(drain->links, drain->job, entity, LANE_EVENTS, error);
    if (!transfer)
        return FALSE;
    if (json_flag(transfer->row, "rebuild")) {
        fail_as(error, ERROR_INVALID, "it is tried again once a backfill has rebuilt `%s`", entity);
        return FALSE;
    }
    if (!transfer_begin(transfer, NULL, NULL, error))
        return FALSE;
    drain->applied = events_checkpoint_parse(transfer_stored(transfer).checkpoint).applied;
    drain->transfer = g_steal_pointer(&transfer);
    return TRUE;
}

static void set_aside(const Drain *drain, guint index, const char *reason)
{
    if (!drain->group->failures[index])
        drain->group->failures[index] = g_strdup(reason);
}

static guint member(const Drain *drain, guint place)
{
    return g_array_index(drain->members, guint, place);
}

static void on_reject(gpointer context, const Batch *batch, guint row, const char *reason)
{
    set_aside(context, member(context, batch_version(batch, row)->ordinal), reason);
}

static gboolean collect(gpointer batches, Batch *batch, G_GNUC_UNUSED GError **error)
{
    g_ptr_array_add(batches, batch);
    return TRUE;
}

static GPtrArray *decode(const Drain *drain, guint first, guint count, GError **error)
{
    g_autoptr(GPtrArray) batches = g_ptr_array_new_with_free_func((GDestroyNotify)batch_free);
    g_autofree Event *events = g_new(Event, count);
    for (guint i = 0; i < count; i++)
        events[i] = drain->group->events[member(drain, first + i)];
    Source *source = drain->transfer->source;
    ReadRequest request = drain->transfer->request;
    request.batch_rows = 0;
    request.sink = (BatchSink){collect, batches};
    return source->connector->webhooks->decode(source, &request, events, count, error)
               ? g_steal_pointer(&batches)
               : NULL;
}

/* Leaves out the events that make no sense. */
static GPtrArray *decode_sound(Drain *drain, GError **error)
{
    g_autoptr(GError) failure = NULL;
    GPtrArray *batches = decode(drain, 0, drain->members->len, &failure);
    if (batches || !error_is(failure, ERROR_DATA)) {
        if (!batches)
            fail_with(error, &failure);
        return batches;
    }
    for (guint place = drain->members->len; place-- > 0;) {
        g_clear_error(&failure);
        g_autoptr(GPtrArray) alone = decode(drain, place, 1, &failure);
        if (!error_is(failure, ERROR_DATA))
            continue;
        set_aside(drain, member(drain, place), failure->message);
        g_array_remove_index(drain->members, place);
    }
    return drain->members->len ? decode(drain, 0, drain->members->len, error) : g_ptr_array_new();
}

/* How many events are wholly in the batches up to this one: all before that of the next row to come. */
static guint events_complete_after(const Drain *drain, const GPtrArray *batches, guint index)
{
    for (guint next = index + 1; next < batches->len; next++) {
        const Batch *batch = batches->pdata[next];
        if (batch->rows > 0)
            return batch_version(batch, 0)->ordinal;
    }
    return drain->members->len;
}

/* The last event's number is committed with its rows, so that nothing is repeated by an inbox that does not
 * know: after a crash, a takeover or a restore. */
static gboolean write_events(Drain *drain, GError **error)
{
    transfer_learn_columns(drain->transfer);
    g_autoptr(GPtrArray) batches = decode_sound(drain, error);
    Tally tally = {.on_reject = on_reject, .context = drain};
    guint covered = 0;
    FOR_EACH(Batch, batch, batches) {
        guint through = events_complete_after(drain, batches, batch_index);
        for (; covered < through; covered++)
            drain->applied = drain->group->numbers[member(drain, covered)];
        g_autoptr(json_t) checkpoint = events_checkpoint_to_json((EventsCheckpoint){drain->applied});
        if (!transfer_write(drain->transfer, batch, checkpoint, &tally, error))
            return FALSE;
    }
    return batches &&
           entity_count_events(drain->links->store, drain->job->stream_id, drain->transfer->mapping->name,
                               drain->members->len, tally.written, tally.rejected, error);
}

static gboolean set_in_doubt(Drain *drain, const char *entity, gboolean doubt, GError **error)
{
    if (doubt)
        json_object_set_new(drain->in_doubt, entity, json_true());
    gboolean ok = entity_set_in_doubt(drain->links->store, drain->job->stream_id, entity, doubt, error);
    if (!doubt)
        json_object_del(drain->in_doubt, entity);
    return ok;
}

static guint choose_members(Drain *drain, const GArray *indexes, gboolean applied)
{
    g_array_set_size(drain->members, 0);
    for (guint i = 0; i < indexes->len; i++) {
        guint index = g_array_index(indexes, guint, i);
        if ((drain->group->numbers[index] <= drain->applied) == applied)
            g_array_append_val(drain->members, index);
    }
    return drain->members->len;
}

/* Of the events that the table is past, those that make no sense never reached it. */
static gboolean set_aside_passed(Drain *drain, GError **error)
{
    g_autoptr(GPtrArray) batches = decode_sound(drain, error);
    return batches != NULL;
}

static gboolean apply_to_entity(Drain *drain, const char *entity, const GArray *indexes, GError **error)
{
    if (!open_transfer(drain, entity, error))
        return FALSE;
    if (choose_members(drain, indexes, TRUE) > 0 && !set_aside_passed(drain, error))
        return FALSE;
    if (choose_members(drain, indexes, FALSE) > 0 && !write_events(drain, error))
        return FALSE;
    if (json_object_get(drain->in_doubt, entity))
        return TRUE;
    gsize doubts;
    return transfer_count_doubts(drain->transfer, &doubts, error) &&
           (doubts == 0 || set_in_doubt(drain, entity, TRUE, error));
}

static gboolean apply_or_set_aside(Drain *drain, const char *entity, const GArray *indexes, GError **error)
{
    g_autoptr(GError) failure = NULL;
    if (apply_to_entity(drain, entity, indexes, &failure))
        return TRUE;
    g_clear_pointer(&drain->transfer, transfer_free);
    g_autofree char *reason = transfer_refusal(drain->links, &failure, error);
    if (!reason)
        return FALSE;
    for (guint i = 0; i < indexes->len; i++)
        set_aside(drain, g_array_index(indexes, guint, i), reason);
    return TRUE;
}

/* For each selected entity's Mapping, the indexes of its events. */
static GHashTable *route_events(const Drain *drain, GError **error)
{
    const Stream *stream = drain->live->stream;
    Source *source = drain->transfer ? drain->transfer->source
                                     : links_source(drain->links, stream->source_id, NULL, error);
    if (!source)
        return NULL;
    GHashTable *routed = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
    g_autoptr(GPtrArray) entities = g_ptr_array_new();
    const WebhookDriver *driver = source->connector->webhooks;
    for (guint index = 0; index < drain->group->count; index++) {
        g_autoptr(GError) failure = NULL;
        g_ptr_array_set_size(entities, 0);
        if (!driver || !driver->route(source, &drain->group->events[index], entities, &failure))
            set_aside(drain, index,
                      failure ? failure->message : "the flow's source no longer sends webhooks");
        FOR_EACH(const char, entity, entities) {
            Mapping *mapping = g_hash_table_lookup(drain->live->resolved->by_name, entity);
            if (mapping && !g_hash_table_contains(routed, mapping))
                g_hash_table_insert(routed, mapping, g_array_new(FALSE, FALSE, sizeof(guint)));
            if (mapping)
                g_array_append_val(g_hash_table_lookup(routed, mapping), index);
        }
    }
    return routed;
}

static gboolean apply_routed(Drain *drain, GError **error)
{
    g_autoptr(GHashTable) routed = route_events(drain, error);
    if (!routed)
        return FALSE;
    FOR_EACH(const Mapping, mapping, drain->live->resolved->mappings)
        if (g_hash_table_contains(routed, mapping) &&
            !apply_or_set_aside(drain, mapping->name, g_hash_table_lookup(routed, mapping), error))
            return FALSE;
    return TRUE;
}

static gboolean apply_group(Drain *drain, EventGroup *group, GError **error)
{
    drain->group = group;
    gboolean applied = apply_routed(drain, error);
    drain->group = NULL;
    drain->job->progressed |= applied;
    return applied && inbox_settle(drain->links->store, drain->job->stream_id, group, error);
}

static gboolean fetch_doubted(Drain *drain, GError **error)
{
    if (g_get_monotonic_time() - drain->last_fetch < FETCH_EVERY)
        return TRUE;
    drain->last_fetch = g_get_monotonic_time();
    FOR_EACH(const Mapping, mapping, drain->live->resolved->mappings) {
        if (!json_object_get(drain->in_doubt, mapping->name))
            continue;
        /* A rebuild reads every record anyway. */
        gboolean awaits_rebuild = json_flag(json_object_get(drain->live->entities, mapping->name), "rebuild");
        gsize count = 0;
        if (!awaits_rebuild && (!open_transfer(drain, mapping->name, error) ||
                                !transfer_fetch_doubted(drain->transfer, &(Tally){0}, &count, error)))
            return FALSE;
        if (count == 0 && !set_in_doubt(drain, mapping->name, FALSE, error))
            return FALSE;
    }
    return TRUE;
}

static gboolean drain_inbox(Drain *drain, GError **error)
{
    gint64 turn_ends = g_get_monotonic_time() + TURN;
    while (!(drain->job->unfinished = g_get_monotonic_time() >= turn_ends)) {
        gint64 started = g_get_monotonic_time();
        g_auto(EventGroup) group = {0};
        if (!host_check(&drain->links->source_host, error) ||
            !inbox_take(drain->links->store, drain->job->stream_id, &group, error))
            return FALSE;
        if (group.count > 0 && !apply_group(drain, &group, error))
            return FALSE;
        if (!fetch_doubted(drain, error))
            return FALSE;
        if (group.count == 0 && json_object_size(drain->in_doubt) == 0)
            return TRUE;
        if (!group.full &&
            !host_sleep(&drain->links->source_host, started + GATHERING - g_get_monotonic_time(), error))
            return FALSE;
    }
    return TRUE;
}

gboolean run_drain(Links *links, Job *job, GError **error)
{
    g_autoptr(LiveStream) live = stream_load(links->store, job->stream_id, NULL, error);
    if (!live || !entities_sync(links->store, live, error))
        return FALSE;
    links_name(links, live->stream->slug);
    g_autoptr(json_t) in_doubt = json_object();
    g_autoptr(GArray) members = g_array_new(FALSE, FALSE, sizeof(guint));
    /* A provider that no longer answers must not hold up a teardown for ever. */
    gboolean gives_up = live->removed && job->failures >= MOST_LAST_FETCHES;
    FOR_EACH(const Mapping, mapping, live->resolved->mappings)
        if (!gives_up && json_flag(json_object_get(live->entities, mapping->name), "inDoubt"))
            json_object_set_new(in_doubt, mapping->name, json_true());
    Drain drain = {.links = links, .job = job, .live = live, .in_doubt = in_doubt, .members = members};
    gboolean ok = drain_inbox(&drain, error);
    g_clear_pointer(&drain.transfer, transfer_free);
    return ok;
}
