/* BigQuery skips partitions only for constant bounds, so a probe first finds where a batch's keys are. */
#include "adapters/bigquery/writer.h"
#include "core/instant.h"

enum { MOST_PARTITIONS = 400 };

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

const char *bq_prune(const BqWriter *writer, const char *rows)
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
