/* The statements that put waiting rows into a table, for each kind of table. */
#include "adapters/clickhouse/writer.h"

/* The rows of `from` with a _weir_hash of `values`, and a _weir_copy that counts those which share it. */
static const char *numbered_copies(const ChWriter *writer, const char *values, const char *from,
                                   const char *condition)
{
    return TEXT(writer,
                "SELECT *, row_number() OVER (PARTITION BY _weir_hash) AS _weir_copy"
                " FROM (SELECT *, SHA256(%s) AS _weir_hash FROM %s WHERE %s)",
                ch_image(writer, values), from, condition);
}

/* The stored rows that could equal a waiting one. */
static const char *nearby_rows(const ChWriter *writer, const ChWaiting *waiting)
{
    if (writer->plan->key)
        return ch_is_awaited(writer, waiting);
    const char *order = ch_cursor(writer, NULL);
    return order ? TEXT(writer, "ifNull(%s >= (SELECT min(%s) FROM %s), 1)", order, order, waiting->from)
                 : "1";
}

/* With no key that is unique, a row is new when the source has more copies of it than the table. */
static gboolean append_unseen(ChWriter *writer, const ChWaiting *waiting, GError **error)
{
    gboolean keyed = writer->plan->key != NULL;
    const char *columns = ch_column_list(writer), *key = ch_key(writer),
               *nearby = nearby_rows(writer, waiting);
    g_autoptr(GString) sql = g_string_new(NULL);
    ch_append(sql, "INSERT INTO %s (%s, " COLUMN_SYNCED_AT "%s) SELECT %s, %s", waiting->into, columns,
              keyed ? ", " COLUMN_VERSION : "", columns, ch_instant(writer, waiting->stamp));
    if (keyed)
        ch_append(sql, ", _weir_last + row_number() OVER (PARTITION BY %s ORDER BY _weir_place)", key);
    ch_append(
        sql,
        " FROM (SELECT * FROM (%s) AS s LEFT JOIN (SELECT SHA256(%s) AS _weir_hash, sum(if(%s, 1, -1)) AS _weir_copies"
        " FROM %s%s WHERE %s GROUP BY _weir_hash) AS held USING (_weir_hash)) AS counted",
        numbered_copies(writer, columns, waiting->from, "NOT _weir_rejected"), ch_image(writer, columns),
        ch_is_live(writer), waiting->into, keyed ? " FINAL" : "", nearby);
    if (keyed)
        ch_append(sql,
                  " LEFT JOIN (SELECT %s, max(" COLUMN_VERSION ") AS _weir_last FROM %s WHERE %s GROUP BY %s)"
                  " AS versions USING (%s)",
                  key, waiting->into, nearby, key, key);
    g_string_append(sql, " WHERE _weir_copy > _weir_copies");
    /* With no cursor to order them, a row that went back to earlier values must be added again. */
    return ch_insert_waiting(writer, waiting, sql->str, error) &&
           (!keyed || writer->plan->cursor || ch_merge(writer, waiting, TRUE, error));
}

/* Staged rows are the next snapshot. Events between snapshots belong to none; their stamp tells which of them
 * an interrupted attempt has added. */
static gboolean append_all(ChWriter *writer, const ChWaiting *waiting, GError **error)
{
    const char *columns = ch_column_list(writer), *stamp = ch_instant(writer, waiting->stamp);
    g_autoptr(GString) names = g_string_new(COLUMN_SYNCED_AT), values = g_string_new(stamp);
    if (writer->plan->apply == APPLY_SNAPSHOT && plan_stages(writer->plan)) {
        g_string_append(names, ", " COLUMN_SNAPSHOT);
        ch_append(values, ", %d", writer->record.base.last_snapshot);
    }
    if (ch_seen_column(writer, COLUMN_DELETED_AT)) {
        g_string_append(names, ", " COLUMN_DELETED_AT);
        ch_append(values, ", if(_weir_deleted, %s, NULL)", stamp);
    }
    const char *stamped = TEXT(writer, COLUMN_SYNCED_AT " = %s", stamp);
    const char *rows =
        plan_stages(writer->plan)
            ? TEXT(writer, "(SELECT * FROM %s WHERE NOT _weir_rejected%s) WHERE 1", waiting->from,
                   ch_without_repeats(writer))
            : TEXT(writer,
                   "(%s) WHERE (_weir_hash, _weir_copy) NOT IN (SELECT _weir_hash, _weir_copy FROM (%s))",
                   numbered_copies(writer, columns, waiting->from, "NOT _weir_rejected"),
                   numbered_copies(writer, columns, waiting->into, stamped));
    const char *sql = TEXT(writer, "INSERT INTO %s (%s, %s) SELECT %s, %s FROM %s", waiting->into, columns,
                           names->str, columns, values->str, rows);
    return ch_insert_waiting(writer, waiting, sql, error);
}

gboolean ch_apply(ChWriter *writer, const ChWaiting *waiting, GError **error)
{
    if (writer->plan->apply == APPLY_APPEND_UNSEEN)
        return append_unseen(writer, waiting, error);
    return writer->plan->key ? ch_merge(writer, waiting, FALSE, error) : append_all(writer, waiting, error);
}

/* Rows that are told apart by their values alone would all look new when the source gains a column. */
gboolean ch_copy_filled(ChWriter *writer, const ChWaiting *waiting, GError **error)
{
    g_autoptr(GString) older = g_string_new("0"), taken = g_string_new(NULL), filled = g_string_new(NULL);
    g_autoptr(GString) blank = g_string_new(ch_is_live(writer)), gains = g_string_new("0");
    FOR_EACH(const SqlColumn, column, writer->sql.columns) {
        if (strv_has(writer->plan->added, column->field)) {
            ch_append(blank, " AND %s IS NULL", column->name);
            ch_append(gains, " OR _s%d IS NOT NULL", (gint64)column_index);
            ch_append(taken, ", %s AS _s%d", column->name, (gint64)column_index);
            ch_append(list_next(filled), "_s%d AS %s", (gint64)column_index, column->name);
        } else {
            ch_append(older, ", %s", column->name);
        }
    }
    ch_append(filled, ", if(%s, %s, t." COLUMN_SYNCED_AT ") AS " COLUMN_SYNCED_AT, gains->str,
              ch_instant(writer, waiting->stamp));
    const char *table = TEXT(writer, "%s%s", writer->table, writer->plan->key ? " FINAL" : "");
    const char *rest =
        TEXT(writer, "INSERT INTO %s SELECT * FROM %s WHERE NOT (%s)", waiting->into, table, blank->str);
    const char *sql = TEXT(
        writer,
        "INSERT INTO %s SELECT t.* EXCEPT (_weir_hash, _weir_copy) REPLACE (%s) FROM (%s) AS t"
        " LEFT JOIN (SELECT _weir_hash, _weir_copy%s FROM (%s)) AS s USING (_weir_hash, _weir_copy) WHERE 1",
        waiting->into, filled->str, numbered_copies(writer, older->str, table, blank->str), taken->str,
        numbered_copies(writer, older->str, waiting->from, "NOT _weir_rejected"));
    return ch_insert(writer, rest, NULL, error) && ch_insert_waiting(writer, waiting, sql, error);
}
