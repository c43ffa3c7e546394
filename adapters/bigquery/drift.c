/* Gives a column its expected type: add a column, fill it with a safe cast, swap the names, drop the backup.
 * The table's columns say how far an earlier try came, so any step can be the first. */
#include <string.h>

#include "adapters/bigquery/writer.h"
#include "core/strv.h"

#define FRESH_PREFIX RESERVED_PREFIX "new_"
#define BACKUP_PREFIX RESERVED_PREFIX "backup_"

/* A JSON string stands for its characters, unless the field itself is JSON. */
static const char *repaired_value(const BqWriter *writer, const char *name, const char *live,
                                  const char *type)
{
    const char *value = TEXT(writer, "t.%s", QUOTED(writer, name));
    if (!g_str_equal(live, "JSON") ||
        g_strcmp0(json_text(writer->record.types, name), type_name(TYPE_JSON)) == 0)
        return bq_safe_cast(writer, value, live, type);
    return bq_safe_cast(
        writer,
        TEXT(writer, "COALESCE(JSON_VALUE(%s, '$'), %s)", value, bq_as_text(&writer->sql, value, live)),
        "STRING", type);
}

static gboolean swap_columns(BqWriter *writer, json_t *expected, GError **error)
{
    g_autoptr(GString) adds = g_string_new(NULL);
    g_autoptr(GString) fills = g_string_new(NULL);
    g_autoptr(GString) swaps = g_string_new(NULL);
    const char *name;
    json_t *wanted;
    json_object_foreach(expected, name, wanted) {
        const char *live = json_text(writer->live, name), *type = json_string_value(wanted);
        if (!live || g_str_equal(live, type) || bq_layout_pins(writer, name))
            continue;
        const char *column = QUOTED(writer, name);
        const char *fresh = QUOTED(writer, TEXT(writer, FRESH_PREFIX "%s_%s", type, name));
        const char *backup =
            QUOTED(writer, TEXT(writer, BACKUP_PREFIX "%" G_GINT64_FORMAT "_%s", writer->revision, name));
        g_string_append(list_next(adds), TEXT(writer, "ADD COLUMN IF NOT EXISTS %s %s", fresh, type));
        g_string_append(list_next(fills),
                        TEXT(writer, "%s = %s", fresh, repaired_value(writer, name, live, type)));
        g_string_append(list_next(swaps), TEXT(writer, "RENAME COLUMN %s TO %s, RENAME COLUMN %s TO %s",
                                               column, backup, fresh, column));
    }
    if (adds->len == 0)
        return TRUE;
    bq_add(writer, "ALTER TABLE %s %s", writer->table, adds->str);
    bq_add(writer, "UPDATE %s t SET %s WHERE %s", writer->table, fills->str, bq_everywhere(writer));
    bq_add(writer, "ALTER TABLE %s %s", writer->table, swaps->str);
    return bq_alter(writer, error);
}

/* A value was cast without loss if casting it back gives it again. */
static gboolean settle_backup(BqWriter *writer, const char *backup, const char *type, GError **error)
{
    const char *was = json_text(writer->live, backup), *column = QUOTED(writer, backup);
    const char *old = TEXT(writer, "t.%s", column), *cast = bq_safe_cast(writer, old, was, type);
    const char *lost = g_str_equal(type, "STRING")
                           ? "FALSE"
                           : TEXT(writer, "%s IS DISTINCT FROM %s",
                                  bq_is_opaque(was) ? bq_as_text(&writer->sql, cast, type)
                                                    : bq_safe_cast(writer, cast, type, was),
                                  bq_is_opaque(was) ? bq_as_text(&writer->sql, old, was) : old);
    g_autoptr(json_t) count =
        bq_ask(writer, TEXT(writer, "SELECT COUNT(*) FROM %s t WHERE %s", bq_stored(writer), lost), error);
    if (!count)
        return FALSE;
    if (bq_int(count, 0) == 0) {
        bq_add(writer, "ALTER TABLE %s DROP COLUMN IF EXISTS %s", writer->table, column);
        return bq_alter(writer, error);
    }
    g_warning("%s: %" G_GINT64_FORMAT " values did not cast to %s, and stay in column %s",
              writer->target->table, bq_int(count, 0), type, backup);
    /* So that it is neither counted nor warned of again. */
    json_object_set_new(writer->record.base.stored, backup, json_true());
    return bq_store(writer, NULL, error);
}

static gboolean settle_backups(BqWriter *writer, const json_t *expected, GError **error)
{
    g_autoptr(json_t) live = json_incref(writer->live);
    const char *name;
    json_t *was;
    json_object_foreach(live, name, was) {
        const char *end =
            g_str_has_prefix(name, BACKUP_PREFIX) ? strchr(name + strlen(BACKUP_PREFIX), '_') : NULL;
        const char *type = end ? json_text(expected, end + 1) : NULL;
        if (type && !json_flag(writer->record.base.stored, name) && !settle_backup(writer, name, type, error))
            return FALSE;
    }
    return TRUE;
}

gboolean bq_repair_drift(BqWriter *writer, GError **error)
{
    g_autoptr(json_t) expected = bq_expected_types(writer->record.types);
    g_autoptr(GError) failure = NULL;
    if (writer->repair_failed ||
        (swap_columns(writer, expected, &failure) && settle_backups(writer, expected, &failure)))
        return TRUE;
    if (error_is(failure, ERROR_CONFLICT) || error_is(failure, ERROR_CANCELLED) || writer->record.altering)
        return fail_with(error, &failure);
    g_warning("%s: a column's type was not repaired, so values are cast to the type it has: %s",
              writer->target->table, failure->message);
    writer->repair_failed = TRUE;
    return TRUE;
}
