/* How BigQuery says what adapters/sql/ leaves open. Statements join the script of the next commit. */
#include "adapters/bigquery/writer.h"

static const char *key_text(const SqlTable *table, const char *row)
{
    return bq_fingerprint(table, table->key, row);
}

static const char *has_values(const SqlTable *table, const GPtrArray *values)
{
    g_autoptr(GString) all = g_string_new(NULL);
    FOR_EACH(const SqlColumn, column, table->columns) {
        const char *stored = SQL(table, "t.%s", column->name), *given = values->pdata[column_index];
        if (bq_is_opaque(column->type)) {
            stored = bq_as_text(table, stored, column->type);
            given = bq_as_text(table, given, column->type);
        }
        g_string_append_printf(all, "%s(%s IS NOT DISTINCT FROM %s)", column_index ? " AND " : "", stored,
                               given);
    }
    return SQL(table, "(%s)", all->str);
}

static const char *is_absent(const SqlTable *table, const SqlColumn *column)
{
    return SQL(table, "STRPOS(s._weir_absent, ',%d,') > 0", column->number);
}

static const char *first_of_each_key(const SqlTable *table, const char *rows, const char *order)
{
    return SQL(table,
               "SELECT * FROM %s " RANKED
               " WHERE TRUE QUALIFY ROW_NUMBER() OVER (PARTITION BY %s ORDER BY %s) = 1",
               rows, key_text(table, RANKED), order);
}

static const char *join_newest(const SqlTable *table)
{
    return SQL(table, "LEFT JOIN (%s) t ON %s",
               first_of_each_key(table, table->stored, COLUMN_VERSION " DESC"), sql_same_key(table));
}

static gboolean add_counted(SqlTable *table, const char *statement, G_GNUC_UNUSED GError **error)
{
    BqWriter *writer = (BqWriter *)table;
    member_set_text(&writer->record.last_lines, NULL);
    bq_add(writer, "%s;\nSET _weir_written = _weir_written + @@row_count", statement);
    return TRUE;
}

/* Equal rows cannot be updated one by one, so they are taken out and put back. */
static gboolean fill(SqlTable *table, const SqlRows *rows, const GPtrArray *older, const GPtrArray *added,
                     G_GNUC_UNUSED GError **error)
{
    const BqWriter *writer = (BqWriter *)table;
    const char *blank = SQL(table, "%s t WHERE %s AND %s AND %s", table->name, bq_everywhere(writer),
                            sql_each(table, added, "t.# IS NULL", " AND "), sql_is_live(table));
    bq_add(writer,
           "CREATE TEMP TABLE _weir_filled AS SELECT h.* EXCEPT (_weir_values, _weir_copy) REPLACE (%s,"
           " CASE WHEN %s THEN CURRENT_TIMESTAMP() ELSE h." COLUMN_SYNCED_AT " END AS " COLUMN_SYNCED_AT ")"
           " FROM %s h LEFT JOIN %s s ON s._weir_values = h._weir_values AND s._weir_copy = h._weir_copy",
           sql_each(table, added, "s.# AS #", ", "), sql_each(table, added, "s.# IS NOT NULL", " OR "),
           sql_numbered_copies(table, older, SQL(table, "(SELECT t.* FROM %s)", blank)),
           sql_numbered_copies(table, older, rows->relation));
    bq_add(writer, "DELETE FROM %s", blank);
    bq_add(writer, "INSERT INTO %s SELECT * FROM _weir_filled", table->name);
    return TRUE;
}

const SqlDialect BIGQUERY_DIALECT = {
    .now = "CURRENT_TIMESTAMP()",
    .assigned = "t.",
    .reset = "NULL",
    .key_text = key_text,
    .digest = bq_fingerprint,
    .has_values = has_values,
    .is_absent = is_absent,
    .first_of_each_key = first_of_each_key,
    .join_newest = join_newest,
    .write = add_counted,
    .judge = bq_judge,
    .fill = fill,
};
