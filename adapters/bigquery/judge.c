/* Judges versioned rows by a narrow table beside the real one, which has the span of each key.
 *
 * Gathered events may hold many versions of a key. Applied in rounds, a row that changed 50 times would have
 * the whole table billed 50 times. So they are judged as a sequence, in one statement: each row looks back at
 * the waiting rows before it, and only the first at the stored one. */
#include "adapters/bigquery/writer.h"

/* Rows that are older than the stored span take no part in their key's sequence. */
#define OF_KEY "PARTITION BY _weir_key, _weir_older"
#define OLDEST_FIRST " ORDER BY _weir_earliest, _weir_row"
#define NEWEST_FIRST " ORDER BY _weir_earliest DESC, _weir_row DESC"

static const char *with_spans(const BqWriter *writer, const char *rows)
{
    return TEXT(
        writer,
        "(SELECT c.*, v.earliest AS _weir_since, v.latest AS _weir_until,"
        " COALESCE(v.doubted, FALSE) AS _weir_was_doubted FROM %s c LEFT JOIN %s v ON v.row_key = c._weir_key)",
        rows, writer->versions);
}

static const char *with_keys(const SqlTable *table, const char *rows, const char *more)
{
    return SQL(table, "(SELECT s.*, %s AS _weir_key%s FROM %s s)", sql_key_text(table, "s"), more, rows);
}

/* As batch_fold(): an absent cell takes the last value that an earlier row sent. The struct tells a NULL that
 * was sent from one that was not. */
static const char *folded(const SqlTable *table, const char *rows)
{
    const char *so_far = "OVER (" OF_KEY OLDEST_FIRST ")";
    g_autoptr(GString) cells = g_string_new(NULL), absent = g_string_new(NULL);
    FOR_EACH(const SqlColumn, column, table->columns) {
        const char *is_absent = table->dialect->is_absent(table, column);
        g_string_append_printf(
            cells,
            "IF(_weir_older, s.%s, (LAST_VALUE(IF(%s, NULL, STRUCT(s.%s AS v)) IGNORE NULLS) %s).v) AS %s, ",
            column->name, is_absent, column->name, so_far, column->name);
        g_string_append_printf(absent, ", MIN(IF(%s, '%d,', '')) %s", is_absent, column->number, so_far);
    }
    return SQL(
        table,
        "(SELECT * EXCEPT (%s, _weir_absent), %sIF(_weir_older, _weir_absent, NULLIF(CONCAT(','%s), ',')) AS _weir_absent FROM %s s)",
        sql_each(table, table->columns, "#", ", "), cells->str, absent->str, rows);
}

/* As batch_rounds(): the last row is in doubt if an earlier one overlaps it and differs. */
static const char *doubting_overlaps(const SqlTable *table, const char *rows)
{
    return SQL(
        table,
        "(SELECT * EXCEPT (_weir_doubted), _weir_doubted OR (_weir_is_last AND COALESCE(_weir_earliest <="
        "  MAX(IF(_weir_doubted OR _weir_values <> _weir_last_values, _weir_latest, NULL)) OVER (" OF_KEY
        "), FALSE)) AS _weir_doubted"
        " FROM (SELECT *, FIRST_VALUE(_weir_values) OVER (" OF_KEY NEWEST_FIRST ") AS _weir_last_values"
        "  FROM (SELECT *, CONCAT(%s, IF(_weir_deleted, 'deleted', '')) AS _weir_values FROM %s s) s) s)",
        bq_fingerprint(table, table->columns, "s"), rows);
}

/* The rows that count, with _weir_is_last. That one stands for its key, and is a merge's only row. */
static const char *sequenced(const BqWriter *writer, const SqlRows *rows)
{
    const SqlTable *table = &writer->sql;
    SqlVerdict by_span = sql_verdict(table, (Judging){.settles_doubts = rows->settles_doubts});
    const char *all = SQL(table, "(SELECT *, %s AS _weir_older FROM %s s)", by_span.older,
                          with_spans(writer, with_keys(table, rows->relation, "")));
    all = SQL(table,
              "(SELECT *, NOT _weir_older AND ROW_NUMBER() OVER (" OF_KEY NEWEST_FIRST
              ") = 1 AS _weir_is_last FROM %s s)",
              rows->partial ? folded(table, all) : all);
    if (table->plan->fetches_doubts)
        all = doubting_overlaps(table, all);
    return SQL(
        table,
        "(SELECT * FROM (SELECT %s, _weir_earliest, IF(_weir_is_last, MAX(_weir_latest) OVER (" OF_KEY
        "), _weir_latest) AS _weir_latest, _weir_deleted, _weir_doubted, _weir_absent, _weir_row, _weir_is_last"
        " FROM %s s) s WHERE %s)",
        sql_each(table, table->columns, "s.#", ", "), all,
        plan_numbers_versions(table->plan) ? "TRUE" : "_weir_is_last");
}

/* In a history, a row is compared with the one before it, and numbered after it. A row's number is its own
 * `earliest` or one more than the last, whichever is higher. So with 9 stored, rows at 5, 20 and 20 get 10,
 * 20 and 21. Of equal late rows, one is enough. */
static const char *chained(const SqlTable *table, const char *judged)
{
    const char *window = "PARTITION BY _weir_key, _weir_stale" OLDEST_FIRST;
    const char *placed =
        SQL(table, "(SELECT *, ROW_NUMBER() OVER (%s) AS _weir_place, %s AS _weir_values FROM (%s) s)",
            window, bq_fingerprint(table, table->columns, "s"), judged);
    const char *alone = "_weir_stale OR _weir_place = 1";
    return SQL(
        table,
        "SELECT * EXCEPT (_weir_same, _weir_live, _weir_newest), IF(%s, _weir_same, _weir_values = LAG(_weir_values) OVER (%s)) AS _weir_same,"
        " IF(%s, _weir_live, NOT LAG(_weir_deleted) OVER (%s)) AS _weir_live,"
        " IF(%s, _weir_newest, _weir_place - 1 + GREATEST(_weir_newest, MAX(_weir_earliest - _weir_place)"
        "  OVER (%s ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING))) AS _weir_newest"
        " FROM %s s WHERE TRUE QUALIFY NOT _weir_stale OR ROW_NUMBER() OVER"
        " (PARTITION BY _weir_key, _weir_stale, _weir_values, _weir_deleted ORDER BY _weir_place) = 1",
        alone, window, alone, window, alone, window, placed);
}

/* Comparing bills the whole table. A merge compares by itself, so it needs this only where a verdict depends
 * on the stored row. */
static gboolean needs_stored_rows(const WritePlan *plan, const Judging *judging, const SqlRows *rows)
{
    gboolean sways_verdict = (judging->fetches_doubts || judging->swept_until) && !rows->all_newer;
    return !rows->all_new && (plan_numbers_versions(plan) || sways_verdict);
}

static const char *compared(const SqlTable *table, const SqlRows *rows, gboolean reads_table)
{
    if (!reads_table)
        return with_keys(
            table, rows->relation,
            ", FALSE AS _weir_found, FALSE AS _weir_live, FALSE AS _weir_same, 0 AS _weir_newest");
    return sql_compared(table, rows,
                        SQL(table, ", %s AS _weir_key%s", sql_key_text(table, "s"),
                            rows->in_sequence ? ", s._weir_row, s._weir_is_last" : ""));
}

gboolean bq_judge(SqlTable *table, SqlRows *rows, G_GNUC_UNUSED GError **error)
{
    const BqWriter *writer = (BqWriter *)table;
    Judging judging = record_judging(&writer->record.base, writer->plan, rows->settles_doubts);
    SqlVerdict verdict = sql_verdict(table, judging);
    gboolean reads_table = needs_stored_rows(writer->plan, &judging, rows);
    if (rows->in_sequence)
        rows->relation = sequenced(writer, rows);
    const char *judged = SQL(table, "SELECT j.*, %s AS _weir_stale FROM %s j", verdict.stale,
                             with_spans(writer, compared(table, rows, reads_table)));
    bq_add(writer, "CREATE TEMP TABLE _weir_judged AS %s",
           rows->in_sequence && plan_numbers_versions(table->plan) ? chained(table, judged) : judged);
    bq_add(
        writer,
        "MERGE INTO %s v USING (SELECT _weir_key, %s AS earliest, %s AS latest, %s AS doubted FROM _weir_judged WHERE NOT %s%s) s"
        " ON v.row_key = s._weir_key"
        " WHEN MATCHED THEN UPDATE SET earliest = s.earliest, latest = s.latest, doubted = s.doubted,"
        "  revision = @revision"
        " WHEN NOT MATCHED THEN INSERT (row_key, earliest, latest, doubted, revision)"
        "  VALUES (s._weir_key, s.earliest, s.latest, s.doubted, @revision)",
        writer->versions, verdict.earliest, verdict.latest, verdict.doubted, verdict.older,
        rows->in_sequence ? " AND _weir_is_last" : "");
    rows->partial = rows->partial && !reads_table;
    rows->relation = "_weir_judged";
    rows->compared = TRUE;
    return TRUE;
}
