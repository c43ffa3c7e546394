/* Probes that read a batch's keys in the table, so that the statements after them need not read all of it. */
#include "adapters/bigquery/writer.h"
#include "core/instant.h"

enum { MOST_PARTITIONS = 400, LARGE_TABLE_BYTES = 64 << 20 /* below it, a probe costs what it saves */ };

static const char *ranges(const BqWriter *writer, const char *column, const json_t *partitions)
{
    g_autoptr(GString) sql = g_string_new(NULL);
    FOR_EACH_JSON(row, partitions) {
        g_autofree char *first = instant_format(bq_int(row, 0));
        g_autofree char *last = instant_format(bq_int(row, 1));
        if (!first || !last)
            return bq_everywhere(writer);
        g_string_append(sql, row_index ? " OR " : "");
        if (bq_text(row, 0))
            g_string_append_printf(sql, "%s BETWEEN TIMESTAMP '%s' AND TIMESTAMP '%s'", column, first, last);
        else
            g_string_append_printf(sql, "%s IS NULL", column);
    }
    /* No stored row has one of the keys, so any narrow condition will do. */
    return sql->len ? TEXT(writer, "(%s)", sql->str) : TEXT(writer, "%s IS NULL", column);
}

/* BigQuery skips partitions only for constant bounds. */
static const char *find_partitions(const BqWriter *writer, const char *rows)
{
    const json_t *partitioning = json_object_get(writer->resource, "timePartitioning");
    const char *field = json_text(partitioning, "field"), *unit = json_text(partitioning, "type");
    if (!field || !unit || g_strcmp0(json_text(writer->live, field), "TIMESTAMP") != 0 ||
        writer->plan->expect != EXPECT_CHANGES || writer->plan->apply != APPLY_MERGE ||
        writer->target->scans_every_partition)
        return bq_everywhere(writer);
    const char *column = TEXT(writer, "t.%s", QUOTED(writer, field));
    const char *probe =
        TEXT(writer,
             "SELECT UNIX_MICROS(MIN(%s)), UNIX_MICROS(MAX(%s)) FROM %s t"
             " WHERE EXISTS (SELECT 1 FROM %s s WHERE %s) GROUP BY TIMESTAMP_TRUNC(%s, %s) LIMIT %d",
             column, column, bq_stored(writer), rows, sql_same_key(&writer->sql), column, unit,
             MOST_PARTITIONS + 1);
    g_autoptr(GError) failure = NULL;
    g_autoptr(json_t) partitions = bq_query(writer->bq, NULL, probe, writer->values, &failure);
    if (!partitions)
        g_message("%s: the merge reads every partition, as the probe failed: %s", writer->target->table,
                  failure->message);
    return partitions && json_array_size(partitions) <= MOST_PARTITIONS ? ranges(writer, column, partitions)
                                                                        : bq_everywhere(writer);
}

/* Whether a row may be stale, or be put in doubt by what the table has. See order_judge(). */
static const char *any_not_newer(const BqWriter *writer, const char *rows)
{
    const WritePlan *plan = writer->plan;
    Judging judging = record_judging(&writer->record.base, plan, FALSE);
    gboolean matters = judging.fetches_doubts || judging.swept_until || plan_numbers_versions(plan);
    if (!plan_judges_versions(plan) || !matters)
        return "TRUE";
    return TEXT(writer,
                "EXISTS (SELECT 1 FROM %s s LEFT JOIN %s v ON v.row_key = %s"
                " WHERE COALESCE(s._weir_earliest <= v.latest, s._weir_latest < %" G_GINT64_FORMAT
                ") OR s._weir_latest < %" G_GINT64_FORMAT ")",
                rows, writer->versions, sql_key_text(&writer->sql, "s"), judging.first_load_from,
                judging.swept_until);
}

/* A MERGE that can only insert is billed for the key's columns, and any other for the whole table. */
static void find_keys(const BqWriter *writer, const char *typed, SqlRows *rows)
{
    const char *probe =
        TEXT(writer, "SELECT EXISTS (SELECT 1 FROM (SELECT t.* FROM %s t WHERE %s) t JOIN %s s ON %s), %s",
             writer->table, rows->within, typed, sql_same_key(&writer->sql), any_not_newer(writer, typed));
    g_autoptr(GError) failure = NULL;
    g_autoptr(json_t) found = bq_ask(writer, probe, &failure);
    if (!found)
        g_message("%s: the merge reads every column, as the probe failed: %s", writer->target->table,
                  failure->message);
    rows->all_new = g_strcmp0(bq_text(found, 0), "false") == 0;
    rows->all_newer = g_strcmp0(bq_text(found, 1), "false") == 0;
}

void bq_prune(const BqWriter *writer, const char *typed, SqlRows *rows)
{
    const char *bytes = json_text(writer->resource, "numBytes");
    gboolean finds_by_key = writer->plan->apply == APPLY_MERGE || writer->plan->apply == APPLY_APPEND_CHANGED;
    rows->within = find_partitions(writer, typed);
    if (finds_by_key && bytes && g_ascii_strtoll(bytes, NULL, 10) >= LARGE_TABLE_BYTES)
        find_keys(writer, typed, rows);
}
