/* The statements that put a complete read's stage into the table. The table itself stays, with its views and
 * grants, and readers see the old rows until the commit. */
#include "adapters/bigquery/writer.h"
#include "core/strv.h"

const char *bq_undisturbed(const BqWriter *writer, const char *key_text)
{
    if (!writer->mode->versioned)
        return "TRUE";
    json_object_set_new(writer->values, "started", json_integer(json_int(writer->record, "load_revision")));
    return TEXT(writer, "%s NOT IN (SELECT v.row_key FROM %s v WHERE v.revision > @started)", key_text,
                writer->versions);
}

/* A condition on `t`. Rows that were seen but rejected, or that an event wrote meanwhile, are not missing. */
static const char *is_missing(const BqWriter *writer, const char *staged)
{
    const char *missing =
        TEXT(writer, "NOT EXISTS (SELECT 1 FROM %s s WHERE %s) AND %s", staged, bq_same_key(writer),
             bq_undisturbed(writer, bq_fingerprint(writer, writer->key, "t")));
    const Slot *day = bq_slot(writer, writer->load->window_column);
    if (!day)
        return missing;
    json_object_set_new(writer->values, "window_from", json_string(writer->load->window_from));
    return TEXT(writer, "%s AND t.%s >= CAST(@window_from AS %s)", missing, day->name, day->type);
}

static const char *is_removable(const BqWriter *writer)
{
    return bq_marks_deletes(writer) && load_spares_marked(writer->load, writer->mode) ? "t." COLUMN_DELETED_AT
                                                                                        " IS NULL"
                                                                                      : "TRUE";
}

static gboolean check_removal(const BqWriter *writer, const char *stored, const char *missing, gint64 *count,
                              GError **error)
{
    const char *rows = TEXT(writer, "SELECT COUNT(*) FROM %s t WHERE %s", stored, is_removable(writer));
    g_autoptr(json_t) counts =
        bq_ask(writer, TEXT(writer, "SELECT (%s AND %s), (%s)", rows, missing, rows), error);
    *count = bq_int(counts, 0);
    return counts && load_check_removal(writer->load, writer->mode, json_int(writer->record, "staged_rows"),
                                        *count, bq_int(counts, 1), error);
}

/* The absence is as of the read's start, so that no older event brings the row back. */
static void record_absence(const BqWriter *writer, const char *staged)
{
    json_object_set_new(writer->values, "now", json_integer(g_get_real_time()));
    bq_add(writer,
           "MERGE INTO %s v USING (SELECT DISTINCT %s AS row_key, r.started FROM _weir_missing t CROSS JOIN"
           " (SELECT COALESCE(MIN(_weir_earliest), @now) AS started FROM %s s) r) s ON v.row_key = s.row_key"
           " WHEN MATCHED THEN UPDATE SET earliest = GREATEST(v.earliest, s.started),"
           "  latest = GREATEST(v.latest, s.started), revision = @revision"
           " WHEN NOT MATCHED THEN INSERT (row_key, earliest, latest, doubted, revision)"
           "  VALUES (s.row_key, s.started, s.started, FALSE, @revision)",
           writer->versions, bq_fingerprint(writer, writer->key, "t"), staged);
}

static void add_removal(const BqWriter *writer)
{
    /* By text, which also finds a NULL key. */
    const char *listed =
        TEXT(writer, "%s AND %s IN (SELECT %s FROM _weir_missing s)", bq_everywhere(writer),
             bq_fingerprint(writer, writer->key, "t"), bq_fingerprint(writer, writer->key, "s"));
    if (writer->load->missing == MISSING_DELETE)
        bq_add(writer, "DELETE FROM %s t WHERE %s", writer->table, listed);
    else if (mode_is_keyed(writer->mode))
        bq_add(writer,
               "UPDATE %s t SET " COLUMN_DELETED_AT " = CURRENT_TIMESTAMP(), " COLUMN_SYNCED_AT
               " = CURRENT_TIMESTAMP() WHERE %s",
               writer->table, listed);
    else
        bq_add(writer,
               "INSERT INTO %s (%s, " COLUMN_VERSION ", " COLUMN_DELETED_AT ", " COLUMN_SYNCED_AT
               ") SELECT %s,"
               " (SELECT MAX(t." COLUMN_VERSION ") FROM %s t WHERE %s) + 1, CURRENT_TIMESTAMP(),"
               " CURRENT_TIMESTAMP() FROM _weir_missing s",
               writer->table, bq_each(writer, writer->slots, "#", ", "),
               bq_each(writer, writer->slots, "s.#", ", "), bq_stored(writer), bq_same_key(writer));
}

static gboolean remove_missing(const BqWriter *writer, const char *staged, gint64 *deleted, GError **error)
{
    const char *stored =
        mode_is_keyed(writer->mode) ? bq_stored(writer) : TEXT(writer, "(%s)", bq_newest_rows(writer, TRUE));
    const char *missing = is_missing(writer, staged);
    if (!check_removal(writer, stored, missing, deleted, error))
        return FALSE;
    if (*deleted == 0)
        return TRUE;
    bq_add(writer, "CREATE TEMP TABLE _weir_missing AS SELECT t.* FROM %s t WHERE %s AND %s", stored,
           is_removable(writer), missing);
    add_removal(writer);
    if (writer->mode->versioned)
        record_absence(writer, staged);
    return TRUE;
}

/* Nothing stops someone from adding a second row with a key. Equal rows cannot be deleted one by one, so all
 * go, and the staged row takes their place. */
static void remove_repeats(const BqWriter *writer, const char *staged)
{
    const char *key = bq_fingerprint(writer, writer->key, "t");
    bq_add(
        writer,
        "DELETE FROM %s t WHERE %s AND %s IN (SELECT row_key FROM (SELECT %s AS row_key FROM %s t) GROUP BY row_key HAVING COUNT(*) > 1)"
        " AND %s IN (SELECT %s FROM %s s WHERE _weir_round = 0) AND %s",
        writer->table, bq_everywhere(writer), key, key, bq_stored(writer), key,
        bq_fingerprint(writer, writer->key, "s"), staged, bq_undisturbed(writer, key));
}

static gboolean remove_all(const BqWriter *writer, gint64 *deleted, GError **error)
{
    if (!check_removal(writer, bq_stored(writer), "TRUE", deleted, error))
        return FALSE;
    *deleted = MAX(0, *deleted - json_int(writer->record, "staged_rows"));
    bq_add(writer, "DELETE FROM %s t WHERE %s", writer->table, bq_everywhere(writer));
    if (mode_orders_rows(writer->mode))
        bq_add(writer, "DELETE FROM %s WHERE TRUE", writer->versions);
    return TRUE;
}

static gboolean starts_over(const BqWriter *writer)
{
    const Mode *mode = writer->mode;
    g_auto(GStrv) key = json_to_strv(json_object_get(writer->record, "key"));
    if (mode->kind == TABLE_LAST_READ && !mode->key)
        return TRUE;
    return writer->load->rebuild && (!mode_is_keyed(mode) || !strv_equal(key, mode->key) ||
                                     json_flag(writer->record, "keeps_history"));
}

static gboolean number_snapshot(const BqWriter *writer, GError **error)
{
    gint64 last = json_int(writer->record, "last_snapshot");
    if (last == 0) {
        g_autoptr(json_t) row =
            bq_ask(writer, TEXT(writer, "SELECT MAX(" COLUMN_SNAPSHOT ") FROM %s", bq_stored(writer)), error);
        if (!row)
            return FALSE;
        last = bq_int(row, 0);
    }
    json_object_set_new(writer->values, "snapshot", json_integer(last + 1));
    json_object_set_new(writer->changes, "last_snapshot", json_integer(last + 1));
    return TRUE;
}

const char *bq_staged_rows(const BqWriter *writer)
{
    json_object_set_new(writer->values, "lines", json_integer(json_int(writer->record, "staged_lines")));
    bq_add(writer, REQUIRE("(SELECT COUNT(*) FROM %s) = @lines", "the stage was changed from outside"),
           writer->stage);
    return TEXT(writer, "(%s)", bq_typed_rows(writer, writer->stage));
}

void bq_clear_stage(const BqWriter *writer)
{
    bq_add(writer, "DELETE FROM %s WHERE TRUE", writer->stage);
    json_object_update_new(writer->changes, json_pack("{si si}", "staged_rows", 0, "staged_lines", 0));
}

gboolean bq_publish(BqWriter *writer, gint64 *deleted, GError **error)
{
    const char *staged = bq_staged_rows(writer);
    if (writer->mode->kind == TABLE_SNAPSHOTS && !number_snapshot(writer, error))
        return FALSE;
    if (starts_over(writer)
            ? !remove_all(writer, deleted, error)
            : writer->load->missing != MISSING_KEEP && !remove_missing(writer, staged, deleted, error))
        return FALSE;
    if (writer->load->sweeps && mode_is_keyed(writer->mode))
        remove_repeats(writer, staged);
    bq_apply(writer, TEXT(writer, "(SELECT * FROM %s WHERE _weir_round = 0)", staged), bq_everywhere(writer),
             FALSE);
    bq_clear_stage(writer);
    return TRUE;
}
