/* How the table differs from a complete read's stage. */
#include <string.h>

#include "adapters/bigquery/writer.h"
#include "adapters/differences.h"

typedef struct {
    const Advance *advance;
    guint most;
    json_t *found;
} Comparing;

/* A key that has several stored rows is different, whatever they hold. */
static const char *differing_rows(const BqWriter *writer, const char *staged)
{
    const char *newest = bq_round(writer, staged, 0);
    const char *staged_key = sql_key_text(&writer->sql, "s");
    const char *pairs = TEXT(
        writer,
        "SELECT IF(s._weir_row IS NULL, %s, %s) AS row_key,"
        " CASE WHEN s._weir_row IS NULL THEN 'extra' WHEN t._weir_copies IS NULL THEN 'missing' ELSE 'different' END AS kind,"
        " TO_HEX(MD5(CONCAT(%s, %s))) AS state FROM (SELECT * FROM %s%s) s FULL JOIN"
        " (SELECT t.*, COUNT(*) OVER (PARTITION BY %s) AS _weir_copies FROM %s t WHERE %s) t ON %s"
        " WHERE s._weir_row IS NULL OR COALESCE(t._weir_copies, 0) != 1 OR NOT %s",
        sql_key_text(&writer->sql, "t"), staged_key, bq_fingerprint(&writer->sql, writer->sql.columns, "s"),
        bq_fingerprint(&writer->sql, writer->sql.columns, "t"), newest,
        plan_has_versions(writer->plan) ? " WHERE NOT _weir_deleted" : "", sql_key_text(&writer->sql, "t"),
        bq_stored(writer), sql_is_live(&writer->sql), sql_same_key(&writer->sql),
        sql_same_values(&writer->sql, FALSE));
    return TEXT(writer,
                "SELECT p.row_key, p.kind, MIN(p.state) AS state FROM (%s) p WHERE %s"
                " AND p.row_key NOT IN (SELECT %s FROM %s s WHERE _weir_round < 0) GROUP BY 1, 2",
                pairs, bq_undisturbed(writer, "p.row_key"), staged_key, staged);
}

/* A row that someone else added may have a NULL in its key. */
static json_t *key_texts(const char *text)
{
    json_t *key = json_parse(text, strlen(text), NULL);
    FOR_EACH_JSON(part, key)
        if (!json_is_string(part))
            json_array_set_new(key, part_index, json_string(""));
    return key ? key : json_array();
}

static json_t *read_differences(const json_t *rows, guint most)
{
    g_autoptr(Differences) found = differences_new(most);
    FOR_EACH_JSON(row, rows) {
        if (bq_int(row, 3) == 1)
            differences_count(found, bq_text(row, 1), bq_int(row, 4));
        differences_list(found, bq_text(row, 1), key_texts(bq_text(row, 0)), bq_text(row, 2));
    }
    return differences_to_json(found);
}

/* The query is outside any transaction, so events go on landing. */
static gboolean find_step(BqWriter *writer, gpointer context, GError **error)
{
    Comparing *comparing = context;
    if (!bq_fit(writer, error))
        return FALSE;
    const char *differing = differing_rows(writer, bq_staged_rows(writer));
    bq_add(
        writer,
        "SELECT * FROM (SELECT row_key, kind, state, ROW_NUMBER() OVER (PARTITION BY kind ORDER BY row_key) AS place,"
        " COUNT(*) OVER (PARTITION BY kind) AS total FROM (%s)) WHERE place <= %u",
        differing, comparing->most);
    g_autoptr(json_t) rows = bq_query(writer->bq, NULL, writer->script->str, writer->values, error);
    comparing->found = rows ? read_differences(rows, comparing->most) : NULL;
    return rows != NULL;
}

static gboolean discard_step(BqWriter *writer, gpointer context, GError **error)
{
    const Comparing *comparing = context;
    if (!bq_check_held(writer, error))
        return FALSE;
    bq_clear_stage(writer);
    record_advance(&writer->record.base, comparing->advance);
    return bq_commit(writer, NULL, error);
}

json_t *bq_compare(gpointer driver, const Advance *advance, guint most, GError **error)
{
    BqWriter *writer = driver;
    Comparing comparing = {advance, most, NULL};
    if (bq_attempt(writer, find_step, &comparing, error) &&
        bq_attempt(writer, discard_step, &comparing, error))
        return comparing.found;
    json_decref(comparing.found);
    return NULL;
}
