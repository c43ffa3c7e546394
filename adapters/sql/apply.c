#include "adapters/sql/apply.h"

#include "core/strv.h"

static const char *is_deleted(const SqlTable *table)
{
    return plan_has_versions(table->plan) ? "s._weir_deleted" : "FALSE";
}

static const char *deleted_at(const SqlTable *table)
{
    return SQL(table, "CASE WHEN %s THEN %s END", is_deleted(table), table->dialect->now);
}

static const char *inserted_columns(const SqlTable *table)
{
    return SQL(table, "%s, " COLUMN_SYNCED_AT "%s", sql_each(table, table->columns, "#", ", "),
               table->has_deleted_at ? ", " COLUMN_DELETED_AT : "");
}

static const char *inserted_values(const SqlTable *table)
{
    return SQL(table, "%s, %s%s", sql_each(table, table->columns, "s.#", ", "), table->dialect->now,
               table->has_deleted_at ? SQL(table, ", %s", deleted_at(table)) : "");
}

/* A query for rows to insert. `number` is their version or snapshot, or NULL in a table that has neither. */
static const char *select_rows(const SqlTable *table, const char *number, const char *from)
{
    return SQL(table, "SELECT %s%s%s FROM %s", inserted_values(table), number ? ", " : "",
               number ? number : "", from);
}

static gboolean insert(SqlTable *table, const char *query, GError **error)
{
    const char *number = plan_numbers_versions(table->plan)     ? ", " COLUMN_VERSION
                         : table->plan->apply == APPLY_SNAPSHOT ? ", " COLUMN_SNAPSHOT
                                                                : "";
    return table->dialect->write(
        table, SQL(table, "INSERT INTO %s (%s%s) %s", table->name, inserted_columns(table), number, query),
        error);
}

gboolean sql_insert(SqlTable *table, const SqlRows *rows, GError **error)
{
    return insert(table,
                  select_rows(table, plan_numbers_versions(table->plan) ? "1" : NULL,
                              SQL(table, "%s s", rows->relation)),
                  error);
}

static const char *update_clause(const SqlTable *table, const SqlRows *rows)
{
    const SqlDialect *dialect = table->dialect;
    g_autoptr(GPtrArray) values = sql_new_values(table, rows->partial);
    GString *sql = g_string_new(NULL);
    g_string_append_printf(sql, " WHEN MATCHED AND (NOT %s OR (%s) = %s)", dialect->has_values(table, values),
                           sql_is_live(table), is_deleted(table));
    if (table->plan->on_match == MATCH_KEEP) {
        g_string_append_printf(sql, " AND NOT (%s)", sql_is_live(table));
    } else if (table->plan->keeps_higher_cursor) {
        const char *cursor = sql_column(table, table->plan->cursor)->name;
        g_string_append_printf(sql, " AND COALESCE(s.%s >= t.%s OR NOT (%s), TRUE)", cursor, cursor,
                               sql_is_live(table));
    }
    g_string_append_printf(sql, " THEN UPDATE SET " COLUMN_SYNCED_AT " = %s", dialect->now);
    FOR_EACH(const SqlColumn, column, table->columns)
        g_string_append_printf(sql, ", %s%s = %s", dialect->assigned, column->name,
                               (char *)values->pdata[column_index]);
    if (table->has_deleted_at)
        g_string_append_printf(sql, ", " COLUMN_DELETED_AT " = %s", deleted_at(table));
    if (table->plan->on_match == MATCH_REPLACE)
        FOR_EACH(const char, other, table->others)
            g_string_append_printf(sql, ", %s%s = %s", dialect->assigned, other, dialect->reset);
    return texts_keep_string(table->texts, sql);
}

/* A delete of a key that is not stored leaves a marked row, unless it has only the key and so nothing to
 * show. */
static gboolean merge(SqlTable *table, const SqlRows *rows, GError **error)
{
    const char *relation = rows->relation, *deletes = "", *inserts = "";
    if (plan_has_versions(table->plan)) {
        gboolean marks = table->plan->deletes == DELETES_MARK;
        relation = SQL(table, "(SELECT * FROM %s " RANKED " WHERE NOT _weir_stale)", relation);
        deletes = marks || rows->all_new ? "" : " WHEN MATCHED AND s._weir_deleted THEN DELETE";
        inserts =
            marks ? " AND NOT (s._weir_deleted AND s._weir_absent IS NOT NULL)" : " AND NOT s._weir_deleted";
    }
    return table->dialect->write(
        table,
        SQL(table,
            "MERGE INTO %s t USING %s s ON %s AND %s%s%s WHEN NOT MATCHED%s THEN INSERT (%s) VALUES (%s)",
            table->name, relation, sql_same_key(table), rows->within ? rows->within : "TRUE", deletes,
            rows->all_new ? "" : update_clause(table, rows), inserts, inserted_columns(table),
            inserted_values(table)),
        error);
}

/* A row that arrives late goes below its key's newest, unless the history has those values already. With
 * nothing above it, it would count as the newest. Its absent cells were filled from a later row, so they
 * agree with any value, and are stored as NULL. */
static const char *late_versions(const SqlTable *table, const SqlRows *rows, const char *compared)
{
    const char *row = rows->in_sequence ? "s._weir_row" : sql_key_text(table, "s");
    const char *known = SQL(
        table, "SELECT %s FROM %s s JOIN %s t ON %s WHERE s._weir_stale AND %s AND (%s) <> s._weir_deleted",
        row, compared, table->stored, sql_same_key(table), sql_same_values(table, TRUE), sql_is_live(table));
    g_autoptr(GString) sent = g_string_new(NULL);
    FOR_EACH(const SqlColumn, column, table->columns)
        g_string_append_printf(sent, "CASE WHEN %s THEN NULL ELSE s.%s END AS %s, ",
                               table->dialect->is_absent(table, column), column->name, column->name);
    return select_rows(
        table,
        "CASE WHEN s._weir_found THEN LEAST(s._weir_earliest, s._weir_newest - 1) ELSE s._weir_earliest END",
        SQL(table,
            "(SELECT %ss._weir_deleted, s._weir_found, s._weir_earliest, s._weir_newest FROM %s s"
            " WHERE s._weir_stale AND %s AND %s NOT IN (%s)) s",
            sent->str, compared, table->plan->whole ? "TRUE" : "s._weir_found", row, known));
}

static gboolean append_changed(SqlTable *table, const SqlRows *rows, GError **error)
{
    gboolean versioned = plan_has_versions(table->plan);
    const char *compared =
        rows->compared ? rows->relation : sql_compared(table, rows, versioned ? ", s._weir_stale" : "");
    const char *changed =
        SQL(table, "%s s WHERE (NOT s._weir_same OR s._weir_live = %s)", compared, is_deleted(table));
    if (!versioned)
        return insert(table, select_rows(table, "s._weir_newest + 1", changed), error);
    const char *current = select_rows(table, "GREATEST(s._weir_earliest, s._weir_newest + 1)", changed);
    if (rows->all_newer)
        return insert(table, current, error);
    return insert(
        table,
        SQL(table, "%s AND NOT s._weir_stale UNION ALL %s", current, late_versions(table, rows, compared)),
        error);
}

/* A condition on `t`: it could equal a waiting row. */
static const char *is_nearby(const SqlTable *table, const char *rows)
{
    const SqlColumn *cursor = sql_column(table, table->plan->cursor);
    if (table->plan->key)
        return SQL(table, "EXISTS (SELECT 1 FROM %s s WHERE %s)", rows, sql_same_key(table));
    return cursor ? SQL(table, "(t.%s IS NULL OR t.%s >= (SELECT MIN(s.%s) FROM %s s))", cursor->name,
                        cursor->name, cursor->name, rows)
                  : "TRUE";
}

/* Say the source has the row 'a' three times and the table twice: only the third copy is added. A row that
 * marks a delete cancels one stored copy. */
static gboolean append_unseen_copies(SqlTable *table, const SqlRows *rows, GError **error)
{
    gboolean keyed = table->plan->key != NULL;
    const char *held = SQL(
        table,
        "(SELECT %s AS _weir_values, SUM(CASE WHEN %s THEN 1 ELSE -1 END) AS copies FROM %s t WHERE %s GROUP BY 1)",
        table->dialect->digest(table, table->columns, "t"), sql_is_live(table), table->stored,
        is_nearby(table, rows->relation));
    const char *version = !keyed ? NULL
                                 : SQL(table,
                                       "COALESCE(t." COLUMN_VERSION
                                       ", 0) + ROW_NUMBER() OVER (PARTITION BY %s ORDER BY s._weir_row)",
                                       sql_key_text(table, "s"));
    const char *from = SQL(
        table,
        "%s s LEFT JOIN %s h ON h._weir_values = s._weir_values %s WHERE s._weir_copy > COALESCE(h.copies, 0)",
        sql_numbered_copies(table, table->columns, rows->relation), held,
        keyed ? table->dialect->join_newest(table) : "");
    return insert(table, select_rows(table, version, from), error);
}

static gboolean append_unseen(SqlTable *table, const SqlRows *rows, GError **error)
{
    g_autoptr(GPtrArray) added = g_ptr_array_new(), older = g_ptr_array_new();
    FOR_EACH(SqlColumn, column, table->columns)
        g_ptr_array_add(strv_has(table->plan->added, column->field) ? added : older, column);
    if ((added->len > 0 && older->len > 0 && !table->dialect->fill(table, rows, older, added, error)) ||
        !append_unseen_copies(table, rows, error))
        return FALSE;
    if (!table->plan->key || table->plan->cursor)
        return TRUE;
    /* With no cursor to tell them apart, a row that went back to earlier values looked stored. If it is its
     * key's only one, it is the newest, and must be added again. */
    const char *lone =
        SQL(table,
            "(SELECT * FROM (SELECT s.*, COUNT(*) OVER (PARTITION BY %s) AS _weir_copy FROM %s s) " RANKED
            " WHERE _weir_copy = 1)",
            sql_key_text(table, "s"), rows->relation);
    return append_changed(table, &(SqlRows){.relation = lone}, error);
}

gboolean sql_apply(SqlTable *table, SqlRows rows, GError **error)
{
    if (rows.all_new && !plan_has_versions(table->plan))
        return sql_insert(table, &rows, error);
    if (plan_judges_versions(table->plan) && !table->dialect->judge(table, &rows, error))
        return FALSE;
    switch (table->plan->apply) {
    case APPLY_MERGE:
        return merge(table, &rows, error);
    case APPLY_APPEND_CHANGED:
        return append_changed(table, &rows, error);
    case APPLY_APPEND_UNSEEN:
        return append_unseen(table, &rows, error);
    case APPLY_SNAPSHOT:
        return insert(table,
                      select_rows(table, SQL(table, "NULLIF(%" G_GINT64_FORMAT ", 0)", rows.snapshot),
                                  SQL(table, "%s s", rows.relation)),
                      error);
    default:
        return sql_insert(table, &rows, error);
    }
}

SqlVerdict sql_verdict(const SqlTable *table, Judging judging)
{
    static const SqlVersions COMPARED = {
        "_weir_earliest",
        "_weir_latest",
        "_weir_deleted",
        "_weir_doubted",
        "_weir_found",
        "_weir_live",
        "(CASE WHEN _weir_deleted THEN NOT _weir_live ELSE _weir_live AND _weir_same END)",
        "_weir_since",
        "_weir_until",
        "_weir_was_doubted"};
    return order_judge_in_sql(&judging, &COMPARED, table->texts);
}

const char *sql_in_window(const SqlTable *table, const char *window_from)
{
    const SqlColumn *day = sql_column(table, table->plan->window_column);
    return day ? SQL(table, "t.%s >= CAST(%s AS %s)", day->name, window_from, day->type) : "TRUE";
}

const char *sql_is_removable(const SqlTable *table)
{
    return table->plan->spares_marked ? sql_is_live(table) : "TRUE";
}

const char *sql_removal(const SqlTable *table, const char *missing)
{
    const char *now = table->dialect->now;
    if (table->plan->missing == MISSING_DELETE)
        return SQL(table, "DELETE FROM %s t WHERE %s AND %s", table->name, sql_is_removable(table), missing);
    if (table->plan->missing == MISSING_MARK)
        return SQL(table,
                   "UPDATE %s t SET " COLUMN_DELETED_AT " = %s, " COLUMN_SYNCED_AT " = %s WHERE %s AND %s",
                   table->name, now, now, sql_is_live(table), missing);
    const char *versions = SQL(table,
                               "(SELECT t.*, MAX(t." COLUMN_VERSION
                               ") OVER (PARTITION BY %s) AS _weir_newest FROM %s t WHERE %s)",
                               sql_key_text(table, "t"), table->name, missing);
    return SQL(table,
               "INSERT INTO %s (%s, " COLUMN_VERSION
               ") SELECT %s, %s, %s, s._weir_newest + 1 FROM (%s) s WHERE s." COLUMN_DELETED_AT " IS NULL",
               table->name, inserted_columns(table), sql_each(table, table->columns, "s.#", ", "), now, now,
               table->dialect->first_of_each_key(table, versions, sql_newest_stored_first(table)));
}

const char *sql_clearing(const SqlTable *table, const char *column, const char *condition)
{
    return SQL(table, "UPDATE %s t SET %s%s = NULL, " COLUMN_SYNCED_AT " = %s WHERE t.%s IS NOT NULL AND %s",
               table->name, table->dialect->assigned, column, table->dialect->now, column, condition);
}
