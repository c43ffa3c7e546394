/* The pieces of SQL that several statements share. */
#include "adapters/bigquery/writer.h"
#include "core/strv.h"

const char *bq_everywhere(const BqWriter *writer)
{
    const json_t *partitioning = json_object_get(writer->resource, "timePartitioning");
    const char *field = json_text(
        partitioning ? partitioning : json_object_get(writer->resource, "rangePartitioning"), "field");
    if (!json_flag(writer->resource, "requirePartitionFilter"))
        return "TRUE";
    const char *column = field ? QUOTED(writer, field) : "_PARTITIONTIME";
    return TEXT(writer, "(t.%s IS NULL OR t.%s IS NOT NULL)", column, column);
}

const char *bq_stored(const BqWriter *writer)
{
    return json_flag(writer->resource, "requirePartitionFilter")
               ? TEXT(writer, "(SELECT t.* FROM %s t WHERE %s)", writer->table, bq_everywhere(writer))
               : writer->table;
}

const char *bq_as_text(const SqlTable *table, const char *value, const char *type)
{
    if (g_str_equal(type, "BYTES"))
        return SQL(table, "CONCAT('\\\\x', TO_HEX(%s))", value);
    if (bq_is_opaque(type))
        return SQL(table, "IF(%s IS NULL, NULL, TO_JSON_STRING(%s))", value, value);
    return g_str_equal(type, "STRING") ? value : SQL(table, "CAST(%s AS STRING)", value);
}

/* Through text, since a direct cast rounds and not every pair of types has one. */
const char *bq_safe_cast(const BqWriter *writer, const char *value, const char *from, const char *to)
{
    const char *text = bq_as_text(&writer->sql, value, from);
    return g_str_equal(to, "STRING") ? text : TEXT(writer, "SAFE_CAST(%s AS %s)", text, to);
}

const char *bq_fingerprint(const SqlTable *table, const GPtrArray *columns, const char *row)
{
    g_autoptr(GString) list = g_string_new(NULL);
    FOR_EACH(const SqlColumn, column, columns)
        g_string_append(list_next(list),
                        bq_as_text(table, SQL(table, "%s.%s", row, column->name), column->type));
    return SQL(table, "TO_JSON_STRING([%s])", list->str);
}

static const char *typed_cell(const BqWriter *writer, const SqlColumn *column, const char *cell)
{
    if (g_str_equal(column->type, "BYTES"))
        return TEXT(writer, "FROM_HEX(SUBSTR(%s, 3))", cell);
    if (g_str_equal(column->type, "JSON"))
        return TEXT(writer, "PARSE_JSON(%s)", cell);
    /* Only NULL fits these, and this one has the column's type. */
    return bq_is_opaque(column->type)
               ? TEXT(writer, "(SELECT t.%s FROM %s t LIMIT 0)", column->name, bq_stored(writer))
               : TEXT(writer, "CAST(%s AS %s)", cell, column->type);
}

const char *bq_typed_rows(const BqWriter *writer, const char *lines)
{
    g_autoptr(GString) list = g_string_new(NULL);
    FOR_EACH(const SqlColumn, column, writer->sql.columns) {
        const char *cell = TEXT(writer, "JSON_VALUE(l.line, '$.c%d')", column->number);
        g_string_append_printf(list, "%s AS %s, ", typed_cell(writer, column, cell), column->name);
    }
    if (plan_has_versions(writer->plan))
        g_string_append(list, "CAST(JSON_VALUE(l.line, '$.from') AS INT64) AS _weir_earliest,"
                              " CAST(JSON_VALUE(l.line, '$.to') AS INT64) AS _weir_latest,"
                              " JSON_VALUE(l.line, '$.deleted') IS NOT NULL AS _weir_deleted,"
                              " JSON_VALUE(l.line, '$.doubted') IS NOT NULL AS _weir_doubted,"
                              " JSON_VALUE(l.line, '$.absent') AS _weir_absent, ");
    return TEXT(writer,
                "(SELECT %sCAST(JSON_VALUE(l.line, '$.n') AS INT64) AS _weir_row,"
                " CAST(JSON_VALUE(l.line, '$.round') AS INT64) AS _weir_round FROM %s l)",
                list->str, lines);
}

/* Even a unique key can come twice, in batches that were held and are now applied as one. */
const char *bq_round(const BqWriter *writer, const char *typed, guint round)
{
    const SqlTable *table = &writer->sql;
    const char *rows = SQL(table, "(SELECT * FROM %s WHERE _weir_round = %u)", typed, round);
    if (table->key->len == 0 || writer->plan->apply == APPLY_APPEND_UNSEEN)
        return rows;
    return SQL(table, "(%s)",
               table->dialect->first_of_each_key(table, rows, sql_newest_waiting_first(table)));
}
