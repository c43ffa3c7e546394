/* Statements that take the table's turn, and what the latest look at the table found. */
#include "adapters/clickhouse/writer.h"

json_t *ch_query(const ChWriter *writer, GError **error, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_autofree char *sql = ch_vformat(format, args);
    va_end(args);
    return ch_send(writer->ch, writer->turn, sql, NULL, error);
}

gboolean ch_run(const ChWriter *writer, GError **error, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_autofree char *sql = ch_vformat(format, args);
    va_end(args);
    g_autoptr(json_t) rows = ch_send(writer->ch, writer->turn, sql, NULL, error);
    if (!rows && error && error_is(*error, ERROR_BLOCKED))
        return fail_context(error, "%s.%s", writer->target->schema, writer->target->table);
    return rows != NULL;
}

gboolean ch_count(const ChWriter *writer, const char *table, const char *condition, gint64 *count,
                  GError **error)
{
    g_autoptr(json_t) rows =
        ch_query(writer, error, "SELECT count() AS n FROM %s WHERE %s" FINAL_SETTING, table, condition);
    *count = json_int(json_array_get(rows, 0), "n");
    return rows != NULL;
}

const char *ch_instant(const ChWriter *writer, gint64 instant)
{
    return TEXT(writer, "fromUnixTimestamp64Micro(toInt64(%d), 'UTC')", instant);
}

gboolean ch_count_stamped(const ChWriter *writer, const char *table, gint64 first, gint64 stamps,
                          gint64 *count, GError **error)
{
    g_autoptr(json_t) rows =
        ch_query(writer, error,
                 "SELECT count() AS n FROM %s WHERE " COLUMN_SYNCED_AT " >= %s AND " COLUMN_SYNCED_AT " < %s",
                 table, ch_instant(writer, first), ch_instant(writer, first + stamps));
    *count += json_int(json_array_get(rows, 0), "n");
    return rows != NULL;
}

const json_t *ch_seen(const ChWriter *writer, const char *name)
{
    return json_object_get(writer->tables, name);
}

const json_t *ch_seen_column(const ChWriter *writer, const char *name)
{
    FOR_EACH_JSON(column, writer->live)
        if (g_strcmp0(json_text(column, "name"), name) == 0)
            return column;
    return NULL;
}

const char *ch_scratch_name(const ChWriter *writer, const char *role, gint64 fence)
{
    return TEXT(writer, "%s%s_%s_%d", writer->scratch, role, lane_name(writer->target->lane), fence);
}

const char *ch_view_name(const ChWriter *writer, gboolean taken)
{
    return texts_keep(writer->sql.texts,
                      name_for_latest(writer->target->table, taken ? writer->table : NULL, LONGEST_NAME));
}

const char *ch_identity(const ChWriter *writer)
{
    return json_text(ch_seen(writer, writer->target->table), "uuid");
}

gboolean ch_look(ChWriter *writer, gboolean with_ledger, GError **error)
{
    const Target *target = writer->target;
    const char *record =
        TEXT(writer, " UNION ALL SELECT 'key', key, value, 0 FROM %s FINAL WHERE table_name = %L",
             writer->ledger, target->table);
    g_autoptr(json_t) rows = ch_query(
        writer, error,
        "SELECT * FROM (SELECT 'now' AS kind, '' AS name, '' AS value, toUnixTimestamp64Micro(now64(6)) AS n"
        " UNION ALL SELECT 'table', name, toJSONString(map('uuid', toString(uuid), 'engine', engine_full,"
        "  'engine_name', engine, 'comment', comment)), toInt64(ifNull(total_rows, 0))"
        "  FROM system.tables WHERE database = %L"
        "  AND (name IN (%L, %L, %L, '_weir_tables') OR startsWith(name, %L))"
        " UNION ALL SELECT 'blocks', '', toJSONString([min(min_block_number), max(max_block_number)]), 0"
        "  FROM system.parts WHERE database = %L AND table = %L AND active AND rows > 0 HAVING count() > 0"
        " UNION ALL SELECT 'column', name, toJSONString(map('type', type, 'default', default_kind,"
        "  'sorts', toString(is_in_sorting_key), 'parts', toString(is_in_partition_key))), toInt64(position)"
        "  FROM system.columns WHERE database = %L AND table = %L%s) ORDER BY n",
        target->schema, target->table, ch_view_name(writer, FALSE), ch_view_name(writer, TRUE),
        writer->scratch, target->schema, target->table, target->schema, target->table,
        with_ledger ? record : "");
    if (!rows)
        return FALSE;
    json_t *stored = json_object();
    json_object_clear(writer->tables);
    json_array_clear(writer->live);
    g_clear_pointer(&writer->blocks, json_release);
    FOR_EACH_JSON(row, rows) {
        const char *kind = json_text(row, "kind"), *name = json_text(row, "name");
        json_t *value = json_loads(json_text(row, "value"), JSON_DECODE_ANY, NULL);
        if (g_strcmp0(kind, "key") == 0) {
            json_object_set_new(stored, name, value);
        } else if (g_strcmp0(kind, "table") == 0) {
            json_object_set(value, "rows", json_object_get(row, "n"));
            json_object_set_new(writer->tables, name, value);
        } else if (g_strcmp0(kind, "column") == 0) {
            json_object_set(value, "name", json_object_get(row, "name"));
            json_array_append_new(writer->live, value);
        } else if (g_strcmp0(kind, "blocks") == 0) {
            writer->blocks = value;
        } else {
            writer->now = json_int(row, "n");
            json_decref(value);
        }
    }
    record_load(&writer->record.base, stored);
    return TRUE;
}
