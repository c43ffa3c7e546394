/* How the table differs from a complete read's stage. */
#include "adapters/postgres/writer.h"

/* A row that an event wrote after the read began says nothing about the read. */
static char *differing_rows(const PgWriter *writer, const Waiting *stage)
{
    g_autofree char *same_key = clause_same_key(writer, stage);
    g_autofree char *same = clause_same_values(writer, stage);
    g_autofree char *staged_key = clause_key_text(writer, "s.");
    g_autofree char *stored_key = clause_key_text(writer, "t.");
    g_autofree char *staged = clause_columns(writer, "s.");
    g_autofree char *stored = clause_columns(writer, "t.");
    g_autofree char *undisturbed = clause_undisturbed(writer, staged_key);
    g_autofree char *lacked = stage_lacks_row(writer, stage);
    const char *live = clause_live(writer);
    return sql_format(
        "SELECT %s AS key, CASE WHEN t.ctid IS NULL THEN 'missing' ELSE 'different' END AS kind,"
        " md5(ROW(%s)::text || ROW(%s)::text) AS state FROM %s s LEFT JOIN %s t ON %s AND %s"
        " WHERE %s AND CASE WHEN t.ctid IS NULL OR NOT %s THEN %s END"
        " UNION ALL SELECT %s, 'extra', md5(ROW(%s)::text) FROM %s t WHERE %s AND %s",
        staged_key, staged, stored, writer->stage, writer->table, same_key, live,
        writer->mode->versioned ? "NOT s._weir_deleted" : "true", same, undisturbed, stored_key, stored,
        writer->table, live, lacked);
}

json_t *compare_stage(PgWriter *writer, guint most, GError **error)
{
    Waiting stage = {.relation = writer->stage};
    g_autofree char *rows = differing_rows(writer, &stage);
    if (!pg_script(writer->pg, "BEGIN", error) || !stage_prepare(writer, &stage, error))
        return NULL;
    g_autoptr(PGresult) found = writer_query(
        writer, error,
        "WITH differing AS MATERIALIZED (%s) SELECT json_build_object("
        " 'missing', count(*) FILTER (WHERE kind = 'missing'), 'extra', count(*) FILTER (WHERE kind = 'extra'),"
        " 'different', count(*) FILTER (WHERE kind = 'different'), 'rows', (SELECT coalesce(json_agg(listed), '[]')"
        "  FROM (SELECT kind, key::json, state FROM differing ORDER BY differing.key LIMIT %d) listed))"
        " FROM differing",
        rows, (gint64)most);
    return found && pg_end(writer->pg, TRUE, error) ? pg_json(found, 0, 0) : NULL;
}
