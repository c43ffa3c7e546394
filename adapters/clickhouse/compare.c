/* How the table differs from a complete read's stage. */
#include "adapters/clickhouse/writer.h"
#include "adapters/differences.h"

/* Each side gives a key and a digest, and grouping them can spill to disk where a join could not. Rows that
 * were rejected, or that an event has told of since the read began, say nothing about the read. */
static const char *differing_rows(const ChWriter *writer)
{
    const char *key = ch_key_texts(writer, NULL);
    const char *disturbed = plan_has_versions(writer->plan) ? ch_disturbed_keys(writer) : NULL;
    return TEXT(
        writer,
        "SELECT _weir_key, max(_weir_new) AS new, max(_weir_old) AS old,"
        " multiIf(old = '', 'missing', new = '', 'extra', 'different') AS kind FROM"
        " (SELECT %s AS _weir_key, hex(sipHash128(%s)) AS _weir_new, '' AS _weir_old FROM (%s) WHERE NOT _s_deleted"
        "  UNION ALL SELECT %s, '', hex(sipHash128(%s)) FROM %s FINAL WHERE %s)"
        " WHERE _weir_key NOT IN (SELECT %s FROM %s WHERE _weir_rejected%s%s) GROUP BY _weir_key HAVING new != old",
        ch_key_texts(writer, "_s%d"), ch_image(writer, ch_numbered(writer, "_s%d")),
        ch_waiting_rows(writer, &(ChWaiting){.from = writer->stage}, FALSE), key,
        ch_image(writer, ch_column_list(writer)), writer->table, ch_is_live(writer), key, writer->stage,
        disturbed ? " UNION ALL " : "", disturbed ? disturbed : "");
}

/* It takes no turn, so events go on landing. */
json_t *ch_compare_stage(const ChWriter *writer, guint most, GError **error)
{
    const char *sql = TEXT(
        writer,
        "SELECT kind, count() AS n, groupArraySorted(%d)(arrayPushBack(_weir_key, concat(new, old))) AS listed FROM (%s)"
        " WHERE (SELECT throwIf(count() != %d) FROM %s) = 0 GROUP BY kind",
        (gint64)most, differing_rows(writer), writer->record.base.staged_rows, writer->stage);
    g_autoptr(json_t) kinds = ch_send(writer->ch, NULL, sql, NULL, error);
    g_autoptr(Differences) found = differences_new(most);
    FOR_EACH_JSON(kind, kinds) {
        differences_count(found, json_text(kind, "kind"), json_int(kind, "n"));
        FOR_EACH_JSON(row, json_object_get(kind, "listed")) {
            gsize last = json_array_size(row) - 1;
            json_t *key = json_copy(row);
            json_array_remove(key, last);
            differences_list(found, json_text(kind, "kind"), key,
                             json_string_value(json_array_get(row, last)));
        }
    }
    return kinds ? differences_to_json(found) : NULL;
}
