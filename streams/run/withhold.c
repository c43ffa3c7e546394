#include "streams/run/withhold.h"

#include "core/strv.h"
#include "streams/store/conditions.h"
#include "streams/store/entities.h"

static const json_t *known_columns(const json_t *row)
{
    const json_t *known = json_object_get(row, "knownColumns");
    return json_is_array(known) ? known : NULL;
}

/* An excluded column that the entity lacks, or NULL. With `known`, only one of those. */
static const char *find_gone(const Mapping *mapping, const Entity *entity, const json_t *known)
{
    FOR_EACH_STRING(name, mapping->columns.except)
        if (!schema_find(entity->columns, name) && (!known || json_has_string(known, name)))
            return name;
    return NULL;
}

static GStrv list_withheld(const Mapping *mapping, const Entity *entity, const json_t *known)
{
    g_autoptr(GStrvBuilder) names = g_strv_builder_new();
    gboolean withholds = known && find_gone(mapping, entity, known);
    FOR_EACH(const Column, column, entity->columns->columns)
        if (withholds && !json_has_string(known, column->name) &&
            selection_includes(&mapping->columns, column->name))
            g_strv_builder_add(names, column->name);
    return g_strv_builder_end(names);
}

void withhold_columns(Mapping *mapping, const Entity *entity, const json_t *row)
{
    g_auto(GStrv) withheld = list_withheld(mapping, entity, known_columns(row));
    if (!*withheld)
        return;
    g_autoptr(GStrvBuilder) names = g_strv_builder_new();
    g_strv_builder_addv(names, (const char **)mapping->columns.except);
    g_strv_builder_addv(names, (const char **)withheld);
    g_strfreev(mapping->columns.except);
    mapping->columns.except = g_strv_builder_end(names);
}

static gboolean remember(Store *store, ConditionKey key, const Entity *entity, const json_t *known,
                         GError **error)
{
    g_autoptr(json_t) names = json_array();
    FOR_EACH(const Column, column, entity->columns->columns)
        json_array_append_new(names, json_string(column->name));
    return json_equal(names, known) ||
           entity_set_known_columns(store, key.stream_id, key.entity, names, error);
}

static gboolean tell(Store *store, ConditionKey key, const char *gone, GStrv withheld, GError **error)
{
    g_autofree char *names = strv_join(withheld);
    g_autofree char *message = g_strdup_printf(
        "the source no longer has the excluded column `%s`, so the columns that are new since are withheld: %s;"
        " take `%s` out of `exclude_columns`, and put its new name there if it has one",
        gone, names, gone);
    return condition_set(store, key, REASON_WITHHELD, message, error);
}

gboolean withhold_and_note(Store *store, const LiveStream *live, Mapping *mapping, const Entity *entity,
                           GError **error)
{
    const json_t *row = json_object_get(live->entities, mapping->name), *known = known_columns(row);
    if (!known && !mapping->columns.except)
        return TRUE;
    ConditionKey key = {live->stream->id, mapping->name, "withheld"};
    const char *gone = find_gone(mapping, entity, known);
    /* The plan saw that it was there, and nothing says what else was. */
    if (gone && !known && !entity->open_columns && !json_flag(row, "everLoaded"))
        return fail_as(
            error, ERROR_INVALID,
            "the source no longer has the excluded column `%s`; put its new name in `exclude_columns`, or take it out",
            gone);
    g_auto(GStrv) withheld = list_withheld(mapping, entity, known);
    if (!(*withheld ? tell(store, key, gone, withheld, error) : condition_clear(store, key, error)))
        return FALSE;
    if (!(gone && known))
        return remember(store, key, entity, known, error);
    withhold_columns(mapping, entity, row);
    return TRUE;
}
