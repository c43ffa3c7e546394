/* What the dashboard shows of a destination. */
#include "adapters/bigquery/writer.h"
#include "core/instant.h"

typedef json_t *(*Describe)(BigQuery *bq, const char *table, const json_t *resource, GError **error);

static json_t *describe_each(Destination *destination, const char *schema, const json_t *tables,
                             Describe describe, GError **error)
{
    BigQuery *bq = (BigQuery *)destination;
    g_autoptr(json_t) result = json_object();
    if (!bq_use_dataset(bq, schema, error))
        return NULL;
    FOR_EACH_JSON(name, tables) {
        const char *table = json_string_value(name);
        g_autoptr(json_t) resource = bq_table(bq, table, "", error);
        if (json_is_null(resource))
            continue;
        json_t *description = resource ? describe(bq, table, resource, error) : NULL;
        if (!description)
            return NULL;
        json_object_set_new(result, table, description);
    }
    return g_steal_pointer(&result);
}

gint64 bq_row_count(const json_t *resource)
{
    const char *rows = json_text(resource, "numRows");
    return rows ? g_ascii_strtoll(rows, NULL, 10) : 0;
}

static json_t *describe_count(G_GNUC_UNUSED BigQuery *bq, G_GNUC_UNUSED const char *table,
                              const json_t *resource, G_GNUC_UNUSED GError **error)
{
    return json_integer(bq_row_count(resource));
}

/* A table's description is exact and free, where one query for them all would be late and billed. */
json_t *bq_counts(Destination *destination, const char *schema, const json_t *tables, GError **error)
{
    return describe_each(destination, schema, tables, describe_count, error);
}

static json_t *describe_columns(BigQuery *bq, const char *table, const json_t *resource, GError **error)
{
    gint64 revision;
    g_autoptr(json_t) record = bq_read_record(bq, table, &revision, error);
    if (!record)
        return NULL;
    g_autoptr(json_t) expected = bq_expected_types(json_object_get(record, "types"));
    g_autoptr(json_t) live = bq_live_types(resource);
    json_t *columns = json_array(), *type;
    const char *name;
    json_object_foreach(expected, name, type)
        json_array_append_new(columns, json_pack("{ss sO ss?}", "column", name, "expectedType", type,
                                                 "liveType", json_text(live, name)));
    return columns;
}

json_t *bq_columns(Destination *destination, const char *schema, const json_t *tables, GError **error)
{
    return describe_each(destination, schema, tables, describe_columns, error);
}

json_t *bq_rejects(Destination *destination, const char *schema, const json_t *tables, gint64 offset,
                   gint64 limit, GError **error)
{
    BigQuery *bq = (BigQuery *)destination;
    g_autoptr(json_t) found =
        bq_use_dataset(bq, schema, error) ? bq_table(bq, REJECTS_TABLE, "", error) : NULL;
    if (!json_is_object(found))
        return found ? json_array() : NULL;
    g_autofree char *rejects = bq_table_sql(bq, REJECTS_TABLE);
    g_auto(GStrv) names = json_to_strv(tables);
    g_autofree char *list = names ? g_strjoinv("\n", names) : g_strdup("");
    g_autoptr(json_t) values = json_pack("{ss}", "names", list);
    g_autofree char *sql =
        g_strdup_printf("SELECT table_name, SUBSTR(record, 1, 4000), SUBSTR(reason, 1, 1000),"
                        " UNIX_MICROS(last_seen_at) FROM %s"
                        " WHERE table_name IN UNNEST(SPLIT(@names, '\\n')) ORDER BY last_seen_at DESC, digest"
                        " LIMIT %" G_GINT64_FORMAT " OFFSET %" G_GINT64_FORMAT,
                        rejects, limit, offset);
    g_autoptr(json_t) rows = bq_query(bq, NULL, sql, values, error);
    json_t *page = rows ? json_array() : NULL;
    FOR_EACH_JSON(row, rows) {
        g_autofree char *seen = instant_format(bq_int(row, 3));
        json_array_append_new(page,
                              json_pack("{ss? ss? ss? ss?}", "table", bq_text(row, 0), "record",
                                        bq_text(row, 1), "reason", bq_text(row, 2), "lastSeenAt", seen));
    }
    return page;
}
