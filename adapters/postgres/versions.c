/* Where events mix with reads, a narrow table beside the real one holds each key's span. So an unchanged row
 * is not rewritten, and a deleted one stays deleted. Rows of the first load have no entry: the ledger holds
 * one span for all. */
#include "adapters/postgres/writer.h"

/* The ledger has no column for the record's `swept_until`. It is the entry of this key, which no row has. */
#define EVERY_KEY "''"

gboolean versions_make(const PgWriter *writer, GError **error)
{
    g_autoptr(PGresult) found =
        pg_queryf(writer->pg, error, "SELECT to_regclass(%L) IS NOT NULL", writer->versions);
    return found &&
           (pg_flag(found, 0, 0) ||
            pg_runf(writer->pg, NULL, error,
                    "CREATE TABLE %s (key text COLLATE \"C\" PRIMARY KEY, earliest bigint, latest bigint,"
                    " doubted boolean, written_at timestamptz) WITH (fillfactor = 85);"
                    "CREATE INDEX ON %s (key) WHERE doubted",
                    writer->versions, writer->versions));
}

#define UPSERT                                                                                               \
    " ON CONFLICT (key) DO UPDATE SET earliest = excluded.earliest, latest = excluded.latest, doubted = excluded.doubted, written_at = excluded.written_at"

/* A log's changes are always the newest, and a read holds all those that were written before it began. So
 * versions are needed only to keep a read's rows from replacing the changes that came while it ran. */
static gboolean judge_by_log(const PgWriter *writer, const char *relation, const SqlRows *rows,
                             GError **error)
{
    const char *key = sql_key_text(&writer->sql, "s");
    if (writer->target->lane == LANE_EVENTS)
        return !writer->ledger.read_started_at ||
               pg_runf(
                   writer->pg, NULL, error,
                   "INSERT INTO %s SELECT %s, _weir_earliest, _weir_latest, false, clock_timestamp() FROM %s s" UPSERT,
                   writer->versions, key, rows->relation);
    return pg_runf(
        writer->pg, NULL, error,
        "UPDATE %s SET _weir_stale = true WHERE ctid = ANY (ARRAY(SELECT _weir_row FROM %s s JOIN %s v"
        " ON v.key = %s AND v.earliest > s._weir_latest WHERE EXISTS (SELECT FROM %s)))",
        relation, rows->relation, writer->versions, key, writer->versions);
}

gboolean versions_judge(const PgWriter *writer, const char *relation, const SqlRows *rows, GError **error)
{
    if (writer->plan->order == ORDER_LOG)
        return judge_by_log(writer, relation, rows, error);
    const SqlTable *table = &writer->sql;
    gint64 from = writer->record->first_load_from, until = writer->ledger.first_load_until;
    const char *compared =
        sql_compared(table, rows, TEXT(writer, ", s._weir_row, %s AS _weir_key", sql_key_text(table, "s")));
    g_autoptr(PGresult) swept =
        pg_queryf(writer->pg, error, "SELECT max(latest) FROM %s WHERE key = " EVERY_KEY, writer->versions);
    if (!swept)
        return FALSE;
    writer->record->swept_until = pg_int(swept, 0, 0);
    SqlVerdict verdict =
        sql_verdict(table, record_judging(writer->record, writer->plan, rows->settles_doubts));
    return pg_runf(
        writer->pg, NULL, error,
        "WITH judged AS MATERIALIZED (SELECT _weir_row, _weir_key, _weir_found, _weir_live, _weir_same, " VERSION_COLUMNS
        ","
        "  coalesce(v.earliest, CASE WHEN _weir_found AND %d <> 0 THEN %d END) AS _weir_since,"
        "  coalesce(v.latest, CASE WHEN _weir_found THEN nullif(%d, 0) END) AS _weir_until,"
        "  coalesce(v.doubted, false) AS _weir_was_doubted FROM %s c LEFT JOIN %s v ON v.key = _weir_key),"
        " recorded AS (INSERT INTO %s SELECT _weir_key, %s, %s, %s, clock_timestamp() FROM judged WHERE NOT %s" UPSERT
        ")"
        " UPDATE %s SET _weir_stale = true WHERE ctid = ANY (ARRAY(SELECT _weir_row FROM judged WHERE %s))",
        until, from, until, compared, writer->versions, writer->versions, verdict.earliest, verdict.latest,
        verdict.doubted, verdict.older, relation, verdict.stale);
}

gboolean versions_note_sweep(const PgWriter *writer, gint64 until, GError **error)
{
    return !until || pg_runf(writer->pg, NULL, error,
                             "INSERT INTO %s VALUES (" EVERY_KEY ", %d, %d, false, now())" UPSERT,
                             writer->versions, until, until);
}

gboolean versions_skip(PgWriter *writer, const Batch *batch, gboolean *allowed, GError **error)
{
    gint64 until = writer->ledger.first_load_until;
    for (guint row = 0; row < batch->rows; row++) {
        if (batch_version(batch, row)->deleted)
            return TRUE;
        until = MAX(until, batch_version(batch, row)->latest);
    }
    g_autoptr(PGresult) any = pg_queryf(writer->pg, error, "SELECT FROM %s LIMIT 1", writer->versions);
    *allowed = any && PQntuples(any) == 0;
    if (*allowed && writer->plan->order == ORDER_SPAN)
        writer->ledger.first_load_until = until;
    return any != NULL;
}

json_t *versions_doubts(gpointer driver, GError **error)
{
    const PgWriter *writer = driver;
    g_autofree char *sql = sql_format(
        "SELECT coalesce(json_agg(key::json), '[]') FROM (SELECT key FROM %s WHERE doubted LIMIT 100) some_keys",
        writer->versions);
    return pg_query_json(writer->pg, sql, PG_NO_ARGS, error);
}
