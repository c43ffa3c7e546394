#include "streams/health/show.h"

#include "streams/health/judge.h"

enum { UNWELL_SHOWN = 10 };

static gboolean has_health(const json_t *judged, Health health)
{
    return g_strcmp0(json_text(judged, "health"), health_name(health)) == 0;
}

static void add_judgement(json_t *stream, const Dossier *dossier)
{
    json_object_update_new(stream, health_judge(dossier));
    const json_t *worst = json_array_get(json_object_get(stream, "reasons"), 0);
    json_object_set_new(
        stream, "error",
        json_from_text(has_health(worst, HEALTH_FAILING) ? json_text(worst, "message") : NULL));
    /* The summary was read a moment before the dossier, and the two must not disagree about a pause. */
    gboolean was_paused = g_str_equal(json_text(stream, "state"), "paused");
    if (has_health(stream, HEALTH_FAILING))
        json_object_set_new(stream, "state", json_string("error"));
    else if (was_paused != dossier->paused)
        json_object_set_new(stream, "state", json_string(dossier->paused ? "paused" : "active"));
}

static gboolean judge_each(Store *store, json_t *streams, guint most_of_a_kind, GError **error)
{
    if (json_array_size(streams) == 0)
        return streams != NULL;
    g_autoptr(json_t) ids = json_array();
    FOR_EACH_JSON(stream, streams)
        json_array_append(ids, json_object_get(stream, "id"));
    g_auto(Dossiers) dossiers = {0};
    if (!dossiers_load(store, ids, most_of_a_kind, &dossiers, error))
        return FALSE;
    g_autoptr(GArray) none = g_array_new(FALSE, FALSE, sizeof(Finding));
    const Dossier torn_down = {.findings = none};
    FOR_EACH_JSON(stream, streams) {
        const Dossier *dossier = g_hash_table_lookup(dossiers.by_id, json_text(stream, "id"));
        add_judgement(stream, dossier ? dossier : &torn_down);
    }
    return TRUE;
}

json_t *health_add(Store *store, json_t *stream, GError **error)
{
    g_autoptr(json_t) alone = stream ? json_pack("[o]", stream) : NULL;
    return judge_each(store, alone, G_MAXINT32, error) ? json_incref(stream) : NULL;
}

static gboolean is_wanted(const StreamFilter *filter, const json_t *stream)
{
    if (!filter->failing && !filter->attention)
        return TRUE;
    return (filter->failing && has_health(stream, HEALTH_FAILING)) ||
           (filter->attention && has_health(stream, HEALTH_ATTENTION));
}

/* State can only tell which streams have findings. Those that are judged well are made up for from further
 * pages, each larger than the last. */
json_t *health_list(Store *store, const StreamFilter *filter, GError **error)
{
    g_autoptr(json_t) listed = json_array();
    g_autofree char *after = NULL;
    for (StreamFilter next = *filter;; next.limit *= 2) {
        g_autoptr(json_t) page = streams_list(store, &next, error);
        if (!judge_each(store, page, LISTED_REASONS, error))
            return NULL;
        FOR_EACH_JSON(stream, page)
            if (is_wanted(filter, stream) && (gint64)json_array_size(listed) < filter->limit)
                json_array_append(listed, stream);
        if ((gint64)json_array_size(listed) == filter->limit || (gint64)json_array_size(page) < next.limit)
            return g_steal_pointer(&listed);
        g_free(after);
        next.after = after = g_strdup(json_text(json_array_get(page, next.limit - 1), "slug"));
    }
}

static gboolean add_unwell(Store *store, json_t *unwell, StreamFilter filter, GError **error)
{
    filter.limit = UNWELL_SHOWN + 1 - (gint64)json_array_size(unwell);
    if (filter.limit == 0)
        return TRUE;
    g_autoptr(json_t) streams = health_list(store, &filter, error);
    FOR_EACH_JSON(stream, streams)
        json_array_append_new(unwell, json_pack("{sO sO sO}", "slug", json_object_get(stream, "slug"),
                                                "health", json_object_get(stream, "health"), "reasons",
                                                json_object_get(stream, "reasons")));
    return streams != NULL;
}

json_t *health_overview(Store *store, GError **error)
{
    g_autoptr(json_t) unwell = json_array();
    if (!add_unwell(store, unwell, (StreamFilter){.failing = TRUE}, error) ||
        !add_unwell(store, unwell, (StreamFilter){.attention = TRUE}, error))
        return NULL;
    gboolean has_more = json_array_remove(unwell, UNWELL_SHOWN) == 0;
    return json_pack("{sO sb}", "unwell", unwell, "moreUnwell", has_more);
}

json_t *health_of_all(Store *store, GError **error)
{
    g_auto(Dossiers) dossiers = {0};
    if (!dossiers_load(store, NULL, LISTED_REASONS, &dossiers, error))
        return NULL;
    json_t *all = json_object();
    g_autoptr(GList) each = g_hash_table_get_values(dossiers.by_id);
    for (const GList *link = each; link; link = link->next) {
        const Dossier *dossier = link->data;
        json_object_set_new(all, dossier->id, health_judge(dossier));
    }
    return all;
}
