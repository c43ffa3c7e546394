/* How PostgreSQL says what adapters/sql/ leaves open, and its waiting rows as that needs them. */
#include "adapters/postgres/writer.h"
#include "core/strv.h"

static const char *key_text(const SqlTable *table, const char *row)
{
    return SQL(table, "(to_json(ARRAY[%s])::text COLLATE \"C\")",
               sql_each(table, table->key, SQL(table, "%s%s#::text", row, *row ? "." : ""), ", "));
}

static const char *digest(const SqlTable *table, const GPtrArray *columns, const char *row)
{
    return SQL(table, "sha256(convert_to(ROW(%s)::text, 'UTF8'))",
               sql_each(table, columns, SQL(table, "%s.#", row), ", "));
}

static const char *has_values(const SqlTable *table, const GPtrArray *values)
{
    /* IS DISTINCT FROM is quicker, but for other types it fails, as on json, or is lenient, as with 1.0
     * and 1.00. */
    static const char *const EXACTLY_EQUAL[] = {"boolean",
                                                "smallint",
                                                "integer",
                                                "bigint",
                                                "text",
                                                "uuid",
                                                "date",
                                                "timestamp with time zone",
                                                "timestamp without time zone",
                                                NULL};
    g_autoptr(GString) plain = g_string_new(NULL), stored = g_string_new(NULL), given = g_string_new(NULL);
    FOR_EACH(const SqlColumn, column, table->columns) {
        const char *value = values->pdata[column_index];
        if (g_strv_contains(EXACTLY_EQUAL, column->type)) {
            sql_append(plain, "t.%s%s IS NOT DISTINCT FROM %s AND ", column->name,
                       g_str_equal(column->type, "text") ? " COLLATE \"C\"" : "", value);
        } else {
            sql_append(list_next(stored), "t.%s", column->name);
            g_string_append(list_next(given), value);
        }
    }
    return stored->len
               ? SQL(table, "(%srecord_image_eq(ROW(%s), ROW(%s)))", plain->str, stored->str, given->str)
               : SQL(table, "(%strue)", plain->str);
}

static const char *is_absent(const SqlTable *table, const SqlColumn *column)
{
    return SQL(table, "substr(s._weir_absent, %d, 1) = 'x'", column->number);
}

static const char *first_of_each_key(const SqlTable *table, const char *rows, const char *order)
{
    const char *key = sql_each(table, table->key, "#", ", ");
    return SQL(table, "SELECT DISTINCT ON (%s) * FROM %s " RANKED " ORDER BY %s, %s", key, rows, key, order);
}

static const char *join_newest(const SqlTable *table)
{
    return SQL(table,
               "LEFT JOIN LATERAL (SELECT * FROM %s t WHERE %s ORDER BY " COLUMN_VERSION
               " DESC LIMIT 1) t ON true",
               table->name, sql_same_key(table));
}

/* It is the same for every batch, and for a wide table takes longer to plan than to run. */
static gboolean write_prepared(SqlTable *table, const char *statement, GError **error)
{
    PgWriter *writer = (PgWriter *)table;
    g_autoptr(PGresult) result = pg_query_prepared(writer->pg, statement, PG_NO_ARGS, error);
    writer->written += result ? pg_affected(result) : 0;
    return result != NULL;
}

static const char *waiting_table(const PgWriter *writer, gboolean staged)
{
    return staged ? writer->stage : writer->incoming;
}

static gboolean judge(SqlTable *table, SqlRows *rows, GError **error)
{
    const PgWriter *writer = (PgWriter *)table;
    return versions_judge(writer, waiting_table(writer, plan_stages(writer->plan)), rows, error);
}

static gboolean fill(SqlTable *table, const SqlRows *rows, const GPtrArray *older, const GPtrArray *added,
                     GError **error)
{
    const char *blank = SQL(table, "(SELECT t.ctid AS _weir_row, t.* FROM %s t WHERE %s AND %s)", table->name,
                            sql_each(table, added, "t.# IS NULL", " AND "), sql_is_live(table));
    return pg_runf(((PgWriter *)table)->pg, NULL, error,
                   "UPDATE %s t SET %s, " COLUMN_SYNCED_AT
                   " = now() FROM %s s JOIN %s h USING (_weir_values, _weir_copy)"
                   " WHERE t.ctid = h._weir_row AND (%s)",
                   table->name, sql_each(table, added, "# = s.#", ", "),
                   sql_numbered_copies(table, older, rows->relation),
                   sql_numbered_copies(table, older, blank),
                   sql_each(table, added, "s.# IS NOT NULL", " OR "));
}

const SqlDialect POSTGRES_DIALECT = {
    .now = "now()",
    .assigned = "",
    .reset = "DEFAULT",
    .key_text = key_text,
    .digest = digest,
    .has_values = has_values,
    .is_absent = is_absent,
    .first_of_each_key = first_of_each_key,
    .join_newest = join_newest,
    .write = write_prepared,
    .judge = judge,
    .fill = fill,
};

gboolean rows_need_casts(const PgWriter *writer)
{
    FOR_EACH(const SqlColumn, column, writer->sql.columns)
        if (!g_str_equal(column->sent_type, column->type))
            return TRUE;
    return FALSE;
}

/* A cast goes through text, since a direct one rounds floats and not every pair of types has one. */
SqlRows rows_waiting(const PgWriter *writer, gboolean staged)
{
    g_autoptr(GString) values = g_string_new(NULL);
    FOR_EACH(const SqlColumn, column, writer->sql.columns) {
        gboolean fits = staged || g_str_equal(column->sent_type, column->type);
        sql_append(values, fits ? "%s, " : "%s::text::%s AS %s, ", column->name, column->type, column->name);
    }
    return (SqlRows){.relation =
                         TEXT(writer, "(SELECT %s%sctid AS _weir_row FROM %s)", values->str,
                              plan_has_versions(writer->plan) ? VERSION_COLUMNS ", _weir_stale, " : "",
                              waiting_table(writer, staged))};
}

gboolean rows_drop_repeats(const PgWriter *writer, gboolean staged, GError **error)
{
    return !writer->plan->repeats_by ||
           pg_runf(
               writer->pg, NULL, error,
               "DELETE FROM %s WHERE ctid = ANY (ARRAY(SELECT _weir_row FROM (SELECT _weir_row, row_number() OVER"
               " (PARTITION BY %s ORDER BY %s) AS place FROM %s " RANKED ") ranked WHERE place > 1))",
               waiting_table(writer, staged), KEY_LIST(writer), sql_newest_waiting_first(&writer->sql),
               rows_waiting(writer, staged).relation);
}
