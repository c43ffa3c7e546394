/* Compares waiting rows with stored ones. Where events mix with reads, a narrow table beside the real one
 * says for each key when its row, or its absence, was last known to be true. */
#include "adapters/bigquery/writer.h"

static const char *stored_rows(const BqWriter *writer, const char *within)
{
    if (mode_is_keyed(writer->mode))
        return TEXT(writer, "(SELECT t.*, TRUE AS _weir_found FROM %s t WHERE %s)", writer->table, within);
    return TEXT(writer, "(SELECT n.*, TRUE AS _weir_found FROM (%s) n)", bq_newest_rows(writer, FALSE));
}

static const char *compared_rows(const BqWriter *writer, const char *rows, const char *within)
{
    g_autoptr(GString) values = g_string_new(NULL);
    g_autoptr(GString) same = g_string_new("t._weir_found IS NOT NULL");
    gboolean versioned = writer->mode->versioned;
    FOR_EACH(const Slot, slot, writer->slots) {
        const char *value = versioned ? TEXT(writer, "IF(STRPOS(s._weir_absent, ',%d,') > 0, t.%s, s.%s)",
                                             slot->number, slot->name, slot->name)
                                      : TEXT(writer, "s.%s", slot->name);
        g_string_append_printf(values, "%s AS %s, ", value, slot->name);
        g_string_append_printf(same, " AND %s",
                               bq_same(writer, TEXT(writer, "t.%s", slot->name), value, slot->type));
    }
    if (versioned)
        g_string_append_printf(values,
                               "s._weir_earliest, s._weir_latest, s._weir_deleted, s._weir_doubted,"
                               " s._weir_absent, %s AS _weir_key, ",
                               bq_fingerprint(writer, writer->key, "s"));
    return TEXT(
        writer,
        "SELECT %s(%s) AS _weir_same, t._weir_found IS NOT NULL AS _weir_found,"
        " t._weir_found IS NOT NULL%s AS _weir_live, %s AS _weir_newest FROM %s s LEFT JOIN %s t ON %s",
        values->str, same->str, bq_marks_deletes(writer) ? " AND t." COLUMN_DELETED_AT " IS NULL" : "",
        mode_is_keyed(writer->mode) ? "0" : "COALESCE(t." COLUMN_VERSION ", 0)", rows,
        stored_rows(writer, within), bq_same_key(writer));
}

static void record_versions(const BqWriter *writer)
{
    /* A record that the first load did not find, though this row is older, may have been deleted. */
    json_object_set_new(writer->values, "filled_from", json_integer(json_int(writer->record, "filled_from")));
    bq_add(writer,
           "MERGE INTO %s v USING (SELECT _weir_key, IF(_weir_disputed AND NOT _weir_newer, _weir_since,"
           "  GREATEST(_weir_earliest, COALESCE(_weir_since, _weir_earliest))) AS earliest,"
           " GREATEST(_weir_latest, COALESCE(_weir_until, _weir_latest)) AS latest,"
           " %s AND (_weir_doubted OR (NOT _weir_newer AND (_weir_disputed OR _weir_was_doubted))"
           "  OR (_weir_until IS NULL AND NOT _weir_found AND NOT _weir_deleted"
           "   AND _weir_latest < @filled_from))"
           " AS doubted FROM _weir_judged WHERE NOT _weir_older) s ON v.row_key = s._weir_key"
           " WHEN MATCHED THEN UPDATE SET earliest = s.earliest, latest = s.latest, doubted = s.doubted,"
           "  revision = @revision"
           " WHEN NOT MATCHED THEN INSERT (row_key, earliest, latest, doubted, revision)"
           "  VALUES (s._weir_key, s.earliest, s.latest, s.doubted, @revision)",
           writer->versions, writer->mode->can_fetch ? "TRUE" : "FALSE");
}

void bq_judge(const BqWriter *writer, const char *rows, const char *within, gboolean settles_doubts)
{
    const char *compared = compared_rows(writer, rows, within);
    if (!writer->mode->versioned) {
        bq_add(writer, "CREATE TEMP TABLE _weir_judged AS %s", compared);
        return;
    }
    /* A fetch that came too soon must not lengthen the stored span, or the next would be too soon as well.
     * Where the order is unknown and they disagree, the stored row stays until a fetch settles it. With no
     * way to fetch, the later arrival wins. */
    bq_add(writer,
           "CREATE TEMP TABLE _weir_judged AS"
           " SELECT j.*, _weir_older OR (_weir_disputed AND NOT _weir_newer) AS _weir_stale FROM"
           " (SELECT c.*, v.earliest AS _weir_since, v.latest AS _weir_until,"
           "  COALESCE(v.doubted, FALSE) AS _weir_was_doubted,"
           "  COALESCE(_weir_earliest > v.latest, TRUE) AS _weir_newer, COALESCE(%s, FALSE) AS _weir_older,"
           "  %s AND IF(_weir_deleted, _weir_live, NOT (_weir_live AND _weir_same)) AS _weir_disputed"
           "  FROM (%s) c LEFT JOIN %s v ON v.row_key = c._weir_key) j",
           settles_doubts ? "_weir_earliest <= v.latest" : "_weir_latest < v.earliest",
           writer->mode->can_fetch ? "TRUE" : "FALSE", compared, writer->versions);
    record_versions(writer);
}
