#include "connectors/http/events.h"

#include "connectors/http/moment.h"
#include "core/error.h"
#include "core/strv.h"

enum { MAX_REMEMBERED_KEYS = 10000 };

/* One event type of one rule, with the connection's settings filled in. */
typedef struct {
    const EntitySpec *entity;
    const EventRule *rule;
    char *type;
    GPatternSpec *pattern;
    char *record;
} EventType;

/* What is known of an event besides its own JSON. */
typedef struct {
    const char *id;
    gint64 received;
    guint ordinal;
} Arrival;

static void event_type_free(gpointer data)
{
    EventType *event_type = data;
    g_pattern_spec_free(event_type->pattern);
    g_free(event_type->type);
    g_free(event_type->record);
    g_free(event_type);
}

static void add_event_types(HttpSource *source, const EntitySpec *entity, const EventRule *rule)
{
    const char *record = rule->record ? rule->record : source->manifest->event->record;
    FOR_EACH_STRING(template, rule->types) {
        g_autofree char *text = template_text(template, &source->plain);
        g_auto(GStrv) types = text ? g_strsplit(text, ",", -1) : NULL;
        FOR_EACH_STRING(written, types) {
            char *type = g_strstrip(g_strdup(written));
            EventType event_type = {entity, rule, type, g_pattern_spec_new(type),
                                    template_text(record, &source->plain)};
            g_ptr_array_add(source->event_types, g_memdup2(&event_type, sizeof event_type));
        }
    }
}

static const GPtrArray *event_types_of(HttpSource *source)
{
    if (source->event_types)
        return source->event_types;
    source->event_types = g_ptr_array_new_with_free_func(event_type_free);
    FOR_EACH(EntitySpec, entity, source->manifest->entities)
        FOR_EACH(EventRule, rule, entity->events)
            add_event_types(source, entity, rule);
    return source->event_types;
}

json_t *events_types(HttpSource *source, const EntitySpec *spec)
{
    json_t *types = json_array();
    FOR_EACH(EventType, event_type, event_types_of(source))
        if (event_type->entity == spec)
            json_array_append_new(types, json_from_text(event_type->type));
    return types;
}

static char *type_of(const HttpSource *source, const Slice *event)
{
    Scope scope = {.outer = &source->plain, .prefix = "event.", .slice = event};
    return template_text(source->manifest->event->type, &scope);
}

static gboolean event_type_takes(const EventType *event_type, const char *type)
{
    return type ? g_pattern_spec_match_string(event_type->pattern, type) : g_str_equal(event_type->type, "*");
}

static const EventType *find_event_type(HttpSource *source, const EntitySpec *entity, const Slice *event)
{
    g_autofree char *type = type_of(source, event);
    FOR_EACH(EventType, event_type, event_types_of(source))
        if (event_type->entity == entity && event_type_takes(event_type, type) &&
            conditions_hold(event_type->rule->only_if, event, &source->plain))
            return event_type;
    return NULL;
}

static const Slice *key_part(const Records *records, const EventType *event_type, const Slice *event,
                             guint index)
{
    if (event_type->rule->key)
        return slice_find(event, event_type->rule->key[index]);
    return slice_member(slice_find(event, event_type->record), records->key[index]);
}

static gboolean check_key(const Records *records, const EventType *event_type, const Slice *event,
                          GError **error)
{
    for (guint i = 0; i < strv_length(records->key); i++) {
        const Slice *part = key_part(records, event_type, event, i);
        if (!slice_is(part, SLICE_STRING) && !slice_is(part, SLICE_NUMBER))
            return fail_as(error, ERROR_DATA, "the event's record has no text or number for its key `%s`",
                           records->key[i]);
    }
    return TRUE;
}

static json_t *read_key(const Records *records, const EventType *event_type, const Slice *event,
                        GError **error)
{
    g_autoptr(json_t) key = json_array();
    for (guint i = 0; i < strv_length(records->key); i++) {
        g_autofree char *text = slice_to_text(key_part(records, event_type, event, i));
        if (!text)
            return fail_null(error, ERROR_DATA, "the event's key `%s` is not plain text", records->key[i]);
        json_array_append_new(key, json_string(text));
    }
    return g_steal_pointer(&key);
}

/* Every event at hand happened before the first fetch, or is read again by the next poll, so one fetch of a
 * record answers for all of them. */
static gboolean fetch_once(Records *records, const json_t *key, guint ordinal, GError **error)
{
    g_autofree char *text = json_to_text(key);
    if (json_object_get(records->fetched, text))
        return TRUE;
    if (json_object_size(records->fetched) >= MAX_REMEMBERED_KEYS)
        json_object_clear(records->fetched);
    json_object_set_new(records->fetched, text, json_true());
    return records_fetch(records, key, ordinal, error);
}

static gboolean read_version(const EventSpec *layout, const Slice *event, RowVersion *version)
{
    Moment moment;
    if (!layout->time || !moment_from_any(slice_find(event, layout->time), &moment))
        return FALSE;
    version->earliest = moment.instant;
    version->latest = moment.instant + moment.precision - 1;
    return TRUE;
}

static gboolean add_event(Records *records, const Slice *event, const Arrival *arrival, GError **error)
{
    HttpSource *source = records->source;
    const EventSpec *layout = source->manifest->event;
    const EventType *event_type = find_event_type(source, records->spec, event);
    if (!event_type)
        return TRUE;
    const Slice *record = slice_find(event, event_type->record);
    if (!event_type->rule->key && !slice_is(record, SLICE_OBJECT))
        return fail_as(error, ERROR_DATA, "the event has no record at `%s`", event_type->record);
    if (!check_key(records, event_type, event, error))
        return FALSE;

    RowVersion version = {arrival->received, arrival->received, event_type->rule->action == EVENT_DELETE,
                          .ordinal = arrival->ordinal};
    gboolean trusted = read_version(layout, event, &version) && event_type->rule->action != EVENT_FETCH &&
                       conditions_hold(layout->whole_if, event, &source->plain);
    gboolean fetches = !trusted && records->spec->fetch;
    if (!fetches && !event_type->rule->key) {
        records_add(records, record, &version, NULL);
        if (records->keyed_by_delivery)
            rows_set(records->rows, records->spec->delivery_key, arrival->id);
        return TRUE;
    }
    g_autoptr(json_t) key = read_key(records, event_type, event, error);
    if (key && !fetches)
        records_add_deleted(records, key, version);
    return key && (!fetches || fetch_once(records, key, arrival->ordinal, error));
}

gboolean events_add_from_feed(Records *records, const Slice *event, gint64 now, GError **error)
{
    return add_event(records, event, &(Arrival){.received = now}, error);
}

/* The events in a delivery's body, valid until the source's slicer is used again. */
static GPtrArray *unwrap(HttpSource *source, const Event *delivery, GError **error)
{
    const WebhooksSpec *webhooks = source->manifest->webhooks;
    const Slice *body = slicer_read(source->slicer, delivery->body, delivery->length, error);
    if (!body)
        return NULL;
    const Slice *inside = slice_find(body, webhooks->envelope);
    g_autoptr(GPtrArray) events = g_ptr_array_new();
    if (webhooks->split && slice_is(inside, SLICE_ARRAY)) {
        FOR_EACH_SLICE(event, inside)
            g_ptr_array_add(events, (gpointer)event);
    } else {
        g_ptr_array_add(events, (gpointer)inside);
    }
    for (guint i = 0; i < events->len; i++)
        if (!slice_is(events->pdata[i], SLICE_OBJECT))
            return fail_null(error, ERROR_DATA, "the event is not a JSON object");
    return g_steal_pointer(&events);
}

static gboolean route_one(HttpSource *source, const Slice *event, GPtrArray *entities, GError **error)
{
    g_autofree char *type = type_of(source, event);
    gboolean taken = FALSE;
    FOR_EACH(EventType, event_type, event_types_of(source)) {
        if (!event_type_takes(event_type, type) ||
            !conditions_hold(event_type->rule->only_if, event, &source->plain))
            continue;
        taken = TRUE;
        if (!g_ptr_array_find(entities, event_type->entity->name, NULL))
            g_ptr_array_add(entities, (gpointer)event_type->entity->name);
    }
    return type || taken || fail_as(error, ERROR_DATA, "the event has no type");
}

gboolean events_route(Source *source, const Event *event, GPtrArray *entities, GError **error)
{
    g_autoptr(GPtrArray) inside = unwrap((HttpSource *)source, event, error);
    FOR_EACH(const Slice, one, inside)
        if (!route_one((HttpSource *)source, one, entities, error))
            return FALSE;
    return inside != NULL;
}

static gboolean decode_one(Records *records, const Event *event, guint ordinal, GError **error)
{
    g_autoptr(GPtrArray) inside = unwrap(records->source, event, error);
    FOR_EACH(const Slice, one, inside)
        if (!add_event(records, one, &(Arrival){event->id, event->received, ordinal}, error))
            return FALSE;
    return inside && rows_checkpoint(records->rows, NULL, error);
}

gboolean events_decode(Source *source, const ReadRequest *request, const Event *events, guint count,
                       GError **error)
{
    const EntitySpec *spec = manifest_entity(((HttpSource *)source)->manifest, request->entity->name, error);
    if (!spec)
        return FALSE;
    g_auto(Records) records = records_start((HttpSource *)source, spec, request);
    for (guint i = 0; i < count; i++)
        if (!decode_one(&records, &events[i], i, error))
            return FALSE;
    return rows_flush(records.rows, error);
}
