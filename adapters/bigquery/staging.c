/* Lines on their way to a statement: as its parameter, or loaded into a table that expires. */
#include "adapters/bigquery/writer.h"
#include "core/digest.h"

/* A query's parameter spends none of the day's load jobs. */
enum { MOST_INLINE_BYTES = 512 << 10 };

gboolean bq_fits_inline(const GString *lines)
{
    return lines->len <= MOST_INLINE_BYTES;
}

/* Each load has a table of its own, named after what it holds: no table comes near its limit of loads, and a
 * retry finds the finished job. */
gboolean bq_send_lines(BqWriter *writer, json_t *loads, GString *lines, guint count, GError **error)
{
    gboolean fits = bq_fits_inline(lines);
    g_string_truncate(lines, lines->len - 1);
    if (fits) {
        json_object_set_new(writer->values, "lines", json_stringn(lines->str, lines->len));
        return TRUE;
    }
    const char *content = KEEP(writer, digest_hex(lines->str, 32));
    const char *name = TEXT(writer, "%s_%s", KEEP(writer, companion_name(writer->table, "load")), content);
    g_autofree char *job = bq_load_start(writer->bq, name, lines, error);
    if (job)
        json_array_append_new(loads,
                              json_pack("{ss ss sI}", "table", name, "job", job, "lines", (json_int_t)count));
    return job != NULL;
}

const char *bq_sent_lines(BqWriter *writer, const json_t *loads, GError **error)
{
    g_autoptr(GString) all = g_string_new(NULL);
    gint64 count = 0;
    FOR_EACH_JSON(load, loads) {
        if (!bq_load_end(writer->bq, json_text(load, "job"), error))
            return NULL;
        g_string_append_printf(all, "%sSELECT line FROM %s", load_index ? " UNION ALL " : "",
                               KEEP(writer, bq_table_sql(writer->bq, json_text(load, "table"))));
        count += json_int(load, "lines");
    }
    if (all->len)
        bq_add(writer, REQUIRE("(SELECT COUNT(*) FROM (%s)) = %" G_GINT64_FORMAT, OVERTAKEN), all->str,
               count);
    if (json_text(writer->values, "lines"))
        g_string_append_printf(all, "%sSELECT line FROM UNNEST(SPLIT(@lines, '\\n')) AS line",
                               all->len ? " UNION ALL " : "");
    return TEXT(writer, "(%s)", all->str);
}

/* One that cannot be deleted expires. */
void bq_drop_loads(const BqWriter *writer, json_t *loads)
{
    FOR_EACH_JSON(load, loads) {
        g_autofree char *path = bq_table_path(writer->bq, json_text(load, "table"), "");
        json_decref(bq_call(writer->bq, "DELETE", path, NULL, NULL));
    }
    json_array_clear(loads);
}
