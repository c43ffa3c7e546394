#include "connectors/http/read.h"

#include <string.h>

#include "connectors/http/events.h"
#include "connectors/http/moment.h"
#include "connectors/http/pager.h"
#include "core/error.h"
#include "core/instant.h"
#include "core/redact.h"

typedef struct {
    Records *records;
    const CursorSpec *cursor;
    gboolean whole;
    const json_t *resume; /* the position to go on from, until it has been used */

    /* These go into each position. Times are instants by the provider's clock, and 0 when there is none. */
    gint64 started, now; /* the first and the latest reply */
    gint64 since, until;
    gboolean in_feed;
} ManifestRead;

json_t *http_watermark(const CursorSpec *cursor, gint64 time)
{
    return json_pack("{sI sI}", "time", (json_int_t)time, "lag", (json_int_t)(cursor ? cursor->overlap : 0));
}

gint64 http_read_since(const CursorSpec *cursor, const json_t *watermark, gint64 least_overlap)
{
    gint64 since = cursor ? json_int(watermark, "time") - MAX(cursor->overlap, least_overlap) : 0;
    return since > 0 ? instant_whole_seconds(since) : 0;
}

static ManifestRead reading_start(Records *records, const ReadRequest *request)
{
    const CursorSpec *cursor = records->spec->cursor;
    const json_t *position = request->position;
    ManifestRead reading = {records,
                            cursor,
                            !request->watermark,
                            position,
                            json_int(position, "started"),
                            json_int(position, "now"),
                            json_int(position, "since"),
                            json_int(position, "until"),
                            json_flag(position, "feed")};
    gboolean has_feed = cursor && cursor->kind == CURSOR_FEED;
    if (!position) {
        reading.since = http_read_since(
            cursor, reading.whole && has_feed ? request->superseded : request->watermark, request->overlap);
        reading.in_feed = has_feed && reading.since;
    }
    return reading;
}

/* Takes `place`, which says where the pagers are. */
static gboolean checkpoint(const ManifestRead *reading, json_t *place, GError **error)
{
    json_object_update_new(place,
                           json_pack("{sI sI sI sI sb}", "started", (json_int_t)reading->started, "now",
                                     (json_int_t)reading->now, "since", (json_int_t)reading->since, "until",
                                     (json_int_t)reading->until, "feed", reading->in_feed));
    /* A next-page link may repeat a credential from the query, and positions are not sealed. */
    g_autofree char *text = json_to_text(place);
    g_autofree char *clean = redact_words(reading->records->source->redactor, text);
    if (!g_str_equal(text, clean))
        json_decref(g_steal_pointer(&place));
    return rows_checkpoint(reading->records->rows, place, error);
}

static json_t *place_of(const Pager *pager)
{
    return json_pack("{so}", "pages", pager_position(pager));
}

static gboolean next_page(ManifestRead *reading, Pager *pager, GError **error)
{
    if (!pager_next(pager, error))
        return FALSE;
    if (!reading->started)
        reading->started = pager->reply->span.earliest;
    reading->now = pager->reply->span.latest;
    return TRUE;
}

static json_t *format_time(const ManifestRead *reading, gint64 instant)
{
    if (!instant || !reading->cursor)
        return NULL;
    if (reading->cursor->format == TIME_UNIX_SECONDS)
        return json_integer(instant / G_USEC_PER_SEC);
    g_autofree char *text = instant_format(instant);
    return json_stringn(text, reading->cursor->format == TIME_DATE ? strlen("2027-01-02") : strlen(text));
}

static json_t *window_values(const ManifestRead *reading)
{
    gboolean inclusive = reading->until && reading->cursor && reading->cursor->includes_until;
    return json_pack("{so* so*}", "since", format_time(reading, reading->since), "until",
                     format_time(reading, reading->until - inclusive));
}

static gboolean read_feed(ManifestRead *reading, GError **error)
{
    Records *records = reading->records;
    g_autoptr(json_t) values = window_values(reading);
    json_object_set_new(values, "types", events_types(records->source, records->spec));
    Scope scope = {.outer = &records->source->scope, .values = values};
    const json_t *resume = g_steal_pointer(&reading->resume);
    g_auto(Pager) pager =
        pager_start(records->source, reading->cursor->feed, &scope, json_object_get(resume, "pages"));
    while (pager_has_more(&pager)) {
        if (!next_page(reading, &pager, error))
            return FALSE;
        FOR_EACH(const Slice, event, pager.records)
            if (!events_add_from_feed(records, event, reading->now, error))
                return FALSE;
        if (!checkpoint(reading, place_of(&pager), error))
            return FALSE;
    }
    return TRUE;
}

/* A record whose time cannot be read is passed on. */
static gboolean is_unchanged(const ManifestRead *reading, const Slice *record)
{
    Moment changed;
    return reading->since && reading->cursor->field &&
           moment_from_any(slice_find(record, reading->cursor->field), &changed) &&
           changed.instant + changed.precision <= reading->since;
}

static gboolean add_page(ManifestRead *reading, Pager *pager, const Slice *parent, GError **error)
{
    if (!next_page(reading, pager, error))
        return FALSE;
    reading->records->variant = pager->variant_name;
    FOR_EACH(const Slice, record, pager->records)
        if (!is_unchanged(reading, record))
            records_add(reading->records, record, &pager->reply->span, parent);
    return TRUE;
}

/* One run of the entity's request: for a parent, or for one item of the list that `each` names in it. */
typedef struct {
    const Slice *parent, *item;
} Family;

static gboolean is_wanted(const ManifestRead *reading, const Slice *parent)
{
    const EntitySpec *spec = reading->records->spec;
    const Scope *plain = &reading->records->source->plain;
    return conditions_hold(spec->parent->only_if, parent, plain) &&
           !(spec->parent->skip_if && conditions_hold(spec->parent->skip_if, parent, plain)) &&
           !(spec->listing.single && is_unchanged(reading, parent));
}

static GArray *list_families(const ManifestRead *reading, const Pager *parents)
{
    const char *each = reading->records->spec->parent->each;
    GArray *families = g_array_new(FALSE, FALSE, sizeof(Family));
    FOR_EACH(const Slice, parent, parents->records) {
        const Slice *items = each ? slice_find(parent, each) : NULL;
        if (!is_wanted(reading, parent))
            continue;
        if (!each)
            g_array_append_vals(families, &(Family){parent, NULL}, 1);
        if (slice_is(items, SLICE_ARRAY))
            FOR_EACH_SLICE(item, items)
                g_array_append_vals(families, &(Family){parent, item}, 1);
    }
    return families;
}

static char *parent_key(const ManifestRead *reading, const GArray *families, guint index)
{
    const Slice *parent = index < families->len ? g_array_index(families, Family, index).parent : NULL;
    return slice_to_text(slice_find(parent, reading->records->spec->parent->key));
}

/* `place` leads to this family, and `resume` into its records. */
static gboolean read_children(ManifestRead *reading, const Scope *window, const Family *family, json_t *place,
                              const json_t *resume, GError **error)
{
    Records *records = reading->records;
    Scope of_parent = {.outer = window, .prefix = "parent.", .slice = family->parent};
    Scope scope = {.outer = &of_parent, .prefix = "item.", .slice = family->item};
    g_auto(Pager) pager = pager_start(records->source, &records->spec->listing, &scope, resume);
    pager.of_parent = TRUE;
    pager.key = records->key;
    records->item = family->item;
    while (pager_has_more(&pager)) {
        if (!add_page(reading, &pager, family->parent, error))
            return FALSE;
        json_object_set_new(place, "children", pager_position(&pager));
        if (!checkpoint(reading, json_deep_copy(place), error))
            return FALSE;
    }
    return TRUE;
}

static gboolean add_parents_page(ManifestRead *reading, Pager *parents, const json_t *resume, GError **error)
{
    g_autoptr(json_t) place = place_of(parents);
    if (!next_page(reading, parents, error))
        return FALSE;
    g_autoptr(GArray) families = list_families(reading, parents);
    guint first = json_int(resume, "index");
    g_autofree char *first_key = parent_key(reading, families, first);
    if (json_text(resume, "parent") && g_strcmp0(first_key, json_text(resume, "parent")) != 0)
        return fail_as(error, ERROR_LOST_PLACE,
                       "the page of parents has changed since the read stopped in it");
    for (guint i = first; i < families->len; i++, resume = NULL) {
        g_autofree char *key = parent_key(reading, families, i);
        if (!key)
            return fail_as(error, ERROR_TRANSIENT, "a parent record has no `%s`",
                           reading->records->spec->parent->key);
        json_object_update_new(place, json_pack("{ss si}", "parent", key, "index", i));
        if (!read_children(reading, parents->scope, &g_array_index(families, Family, i), place,
                           json_object_get(resume, "children"), error))
            return FALSE;
    }
    return TRUE;
}

static gboolean read_window(ManifestRead *reading, GError **error)
{
    const EntitySpec *spec = reading->records->spec;
    HttpSource *source = reading->records->source;
    g_autoptr(json_t) values = window_values(reading);
    Scope scope = {.outer = &source->scope, .values = values};
    const json_t *resume = g_steal_pointer(&reading->resume);
    g_auto(Pager) pager = pager_start(source, spec->parent ? &spec->parent->listing : &spec->listing, &scope,
                                      json_object_get(resume, "pages"));
    char *parents_key[] = {spec->parent ? (char *)spec->parent->key : NULL, NULL};
    pager.key = spec->parent ? parents_key : reading->records->key;
    for (; pager_has_more(&pager); resume = NULL) {
        gboolean added = spec->parent ? add_parents_page(reading, &pager, resume, error)
                                      : add_page(reading, &pager, NULL, error);
        if (!added || !checkpoint(reading, place_of(&pager), error))
            return FALSE;
    }
    return TRUE;
}

static gboolean read_windows(ManifestRead *reading, GError **error)
{
    const CursorSpec *cursor = reading->cursor;
    if (cursor && !reading->since)
        reading->since = instant_whole_seconds(cursor->start_instant);
    if (!cursor || !cursor->window)
        return read_window(reading, error);
    for (;; reading->since = reading->until) {
        gint64 now = instant_whole_seconds(g_get_real_time());
        if (!reading->resume)
            reading->until = CLAMP(now, reading->since, reading->since + cursor->window);
        if (!read_window(reading, error))
            return FALSE;
        if (reading->until - reading->since < cursor->window)
            return TRUE;
    }
}

static gboolean read_all(ManifestRead *reading, GError **error)
{
    if (reading->in_feed) {
        /* Even a feed that has lost its oldest events is read, since it alone tells of deletes. */
        if (!read_feed(reading, error))
            return FALSE;
        reading->in_feed = FALSE;
        if (reading->whole || reading->now - reading->since > reading->cursor->retention)
            reading->since = 0;
        else if (!reading->cursor->also_list)
            return TRUE;
    }
    return read_windows(reading, error);
}

gboolean http_read(HttpSource *source, const EntitySpec *spec, const ReadRequest *request, json_t **watermark,
                   GError **error)
{
    if (!spec->listing.request.path)
        return TRUE;
    g_auto(Records) records = records_start(source, spec, request);
    ManifestRead reading = reading_start(&records, request);
    if (!read_all(&reading, error)) {
        rows_salvage(records.rows);
        return FALSE;
    }
    if (!rows_flush(records.rows, error))
        return FALSE;
    /* Whatever changed after the first request may have been passed by, so the next read starts there. */
    gint64 complete_until = reading.until ? MIN(reading.started, reading.until) : reading.started;
    *watermark = http_watermark(spec->cursor, complete_until);
    return TRUE;
}
