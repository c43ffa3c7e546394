/* A complete read's stage into a shadow of the table, which then takes its place. The shadow starts out
 * sharing the table's files, so unchanged rows are not written again. */
#include "adapters/clickhouse/writer.h"

gboolean ch_stage_begin(ChWriter *writer, GError **error)
{
    g_autofree char *name = g_strconcat(writer->scratch, "stage", NULL), *columns = ch_columns(writer, TRUE);
    const json_t *stage = ch_seen(writer, name);
    /* Rows that got there without their checkpoint will come again. */
    if (writer->load->resumed && stage)
        return json_int(stage, "rows") == writer->staged_rows ||
               ch_run(writer, error, "ALTER TABLE %s DELETE WHERE _weir_place >= %d", writer->stage,
                      writer->staged_rows);
    /* Not left to OR REPLACE: an older server keeps a table that is too large to drop, under a new name. */
    if (stage && !ch_run(writer, error, "DROP TABLE IF EXISTS %s", writer->stage))
        return FALSE;
    if (!writer->load->staged)
        return TRUE;
    g_free(writer->waiting_shape);
    writer->waiting_shape = g_strdup(columns);
    return ch_run(writer, error,
                  "CREATE OR REPLACE TABLE %s (%s, " WAITING_COLUMNS ") ENGINE = MergeTree ORDER BY tuple()",
                  writer->stage, columns);
}

gboolean ch_stage_fit(ChWriter *writer, GError **error)
{
    g_autofree char *columns = ch_columns(writer, TRUE);
    if (g_strcmp0(columns, writer->waiting_shape) == 0)
        return TRUE;
    g_free(writer->waiting_shape);
    writer->waiting_shape = g_steal_pointer(&columns);
    g_autoptr(GString) added = g_string_new(NULL), widened = g_string_new(NULL);
    FOR_EACH(const ChSlot, slot, writer->slots) {
        ch_append(list_next(added), "ADD COLUMN IF NOT EXISTS %s %s", slot->name, slot->type_name);
        ch_append(list_next(widened), "MODIFY COLUMN %s %s", slot->name, slot->type_name);
    }
    return ch_run(writer, error, "ALTER TABLE %s %s", writer->stage, added->str) &&
           ch_run(writer, error, "ALTER TABLE %s %s", writer->stage, widened->str);
}

gboolean ch_clear_columns(const ChWriter *writer, const char *table, GError **error)
{
    FOR_EACH_STRING(field, writer->load->cleared) {
        const char *name = json_text(json_object_get(writer->record, "names"), field);
        const char *type = json_text(ch_seen_column(writer, name), "type");
        if (!type || !g_str_has_prefix(type, "Nullable("))
            continue;
        g_autoptr(json_t) any =
            ch_query(writer, error, "SELECT 1 FROM %s WHERE %I IS NOT NULL LIMIT 1", table, name);
        if (!any || (json_array_size(any) > 0 &&
                     !ch_run(writer, error, "ALTER TABLE %s UPDATE %I = NULL WHERE 1", table, name)))
            return FALSE;
    }
    return TRUE;
}

/* The newest row of each key that is not deleted, or with `marked_too` only not removed. */
static char *live_rows(const ChWriter *writer, gboolean marked_too)
{
    g_autofree char *key = ch_key(writer);
    const char *live =
        !marked_too && ch_seen_column(writer, COLUMN_DELETED_AT) ? COLUMN_DELETED_AT " IS NULL" : "1";
    return mode_is_keyed(writer->mode) ? ch_format("%s FINAL WHERE %s", writer->shadow, live)
                                       : ch_format("(SELECT * FROM %s ORDER BY " COLUMN_VERSION
                                                   " DESC, " COLUMN_REVISION " DESC LIMIT 1 BY %s) WHERE %s",
                                                   writer->shadow, key, live);
}

/* What a missing row's next revision has for a column. */
static char *removal_value(const ChWriter *writer, const ChWaiting *stage, const json_t *column)
{
    const char *name = json_text(column, "name");
    gboolean marks = writer->load->missing == MISSING_MARK;
    if (g_str_equal(name, COLUMN_SYNCED_AT) || g_str_equal(name, COLUMN_DELETED_AT))
        return ch_instant(stage->stamp);
    if (g_str_equal(name, COLUMN_REVISION) || g_str_equal(name, COLUMN_VERSION))
        return ch_format("%I + 1", name);
    if (g_str_equal(name, COLUMN_REMOVED))
        return g_strdup(marks ? "0" : "1");
    /* The absence is as of the read's start, so that no older event brings the row back. */
    if (g_str_equal(name, COLUMN_EARLIEST) || g_str_equal(name, COLUMN_LATEST))
        return ch_format("greatest(ifNull(%I, 0), (SELECT ifNull(minOrNull(" COLUMN_EARLIEST
                         "), %d) FROM %s))",
                         name, json_int(writer->record, "load_started_at"), stage->from);
    gboolean stays = marks || g_str_equal(json_text(column, "sorts"), "1");
    return ch_format(stays ? "%I" : "defaultValueOfArgumentType(%I)", name);
}

/* Rows that were seen but rejected, or that an event wrote meanwhile, are not missing. */
static char *is_missing(const ChWriter *writer, const ChWaiting *stage)
{
    g_autofree char *seen = ch_is_awaited(writer, stage);
    GString *sql = g_string_new(NULL);
    ch_append(sql, "NOT (%s)", seen);
    if (writer->mode->versioned) {
        g_autofree char *key = ch_key_texts(writer, NULL), *disturbed = ch_disturbed_keys(writer);
        ch_append(sql, " AND %s NOT IN (%s)", key, disturbed);
    }
    /* As text, which any type that a date widens to starts with. */
    if (writer->load->window_column)
        ch_append(sql, " AND ifNull(toString(%s) >= %L, 0)",
                  ch_slot(writer, writer->load->window_column)->name, writer->load->window_from);
    return g_string_free(sql, FALSE);
}

static gboolean remove_missing(ChWriter *writer, const ChWaiting *stage, gint64 read, Tally *tally,
                               GError **error)
{
    g_autofree char *live = live_rows(writer, !load_spares_marked(writer->load, writer->mode));
    g_autofree char *missing = is_missing(writer, stage);
    g_autoptr(json_t) rows =
        ch_query(writer, error, "SELECT count() AS stored, countIf(%s) AS missing FROM %s", missing, live);
    const json_t *counts = json_array_get(rows, 0);
    if (!rows || !load_check_removal(writer->load, writer->mode, read, json_int(counts, "missing"),
                                     json_int(counts, "stored"), error))
        return FALSE;
    tally->deleted += json_int(counts, "missing");
    g_autoptr(GString) names = g_string_new(NULL), values = g_string_new(NULL);
    FOR_EACH_JSON(column, writer->columns) {
        if (*json_text(column, "default") && !ch_has_slot(writer, json_text(column, "name")))
            continue;
        g_autofree char *value = removal_value(writer, stage, column);
        ch_append(list_next(names), "%I", json_text(column, "name"));
        g_string_append(list_next(values), value);
    }
    g_autofree char *sql = ch_format("INSERT INTO %s (%s) SELECT %s FROM %s AND %s", writer->shadow,
                                     names->str, values->str, live, missing);
    return json_int(counts, "missing") == 0 || ch_insert_waiting(writer, stage, sql, error);
}

static gboolean gained_columns(const ChWriter *writer)
{
    const Mode *mode = writer->mode;
    gboolean by_values = mode->kind == TABLE_VERSIONS && !mode->key_is_unique && !mode->versioned;
    FOR_EACH_STRING(field, by_values ? writer->load->added : NULL)
        if (ch_slot(writer, field))
            return TRUE;
    return FALSE;
}

/* Gives the empty shadow those of the table's rows that stay. */
static gboolean carry_over(ChWriter *writer, const ChWaiting *stage, Tally *tally, GError **error)
{
    const Mode *mode = writer->mode;
    const Load *load = writer->load;
    gint64 read = 0, stored = 0;
    if (!ch_count(writer, stage->from, "NOT _weir_rejected", &read, error))
        return FALSE;
    gboolean starts_over = load->rebuild && (!mode_is_keyed(mode) || !ch_engine_fits(writer));
    if (starts_over || (mode->kind == TABLE_LAST_READ && !mode->key)) {
        if (!ch_count(writer, writer->table, "1", &stored, error))
            return FALSE;
        tally->deleted += MAX(0, stored - read);
        return load_check_removal(load, mode, read, stored, stored, error);
    }
    return (gained_columns(writer) ? ch_copy_filled(writer, stage, error)
                                   : ch_run(writer, error, "ALTER TABLE %s ATTACH PARTITION ALL FROM %s",
                                            writer->shadow, writer->table)) &&
           (load->missing == MISSING_KEEP || remove_missing(writer, stage, read, tally, error));
}

gboolean ch_publish(ChWriter *writer, json_t *progress, Tally *tally, GError **error)
{
    g_autoptr(json_t) changes = progress;
    ChWaiting stage = {writer->stage, writer->shadow, writer->staged_rows, .stamp = writer->now};
    if (!ch_stage_fit(writer, error) || !ch_shadow_make(writer, error) ||
        !carry_over(writer, &stage, tally, error))
        return FALSE;
    stage.stamp++;
    if (!ch_apply(writer, &stage, error) ||
        !ch_count_stamped(writer, writer->shadow, stage.stamp, 1, &tally->written, error) ||
        !ch_clear_columns(writer, writer->shadow, error))
        return FALSE;
    if (writer->mode->kind == TABLE_SNAPSHOTS)
        json_object_set_new(changes, "last_snapshot",
                            json_integer(json_int(writer->record, "last_snapshot") + 1));
    return ch_shadow_exchange(writer, g_steal_pointer(&changes), error) &&
           ch_run(writer, error, "DROP TABLE IF EXISTS %s", writer->stage) && ch_refresh_view(writer, error);
}
