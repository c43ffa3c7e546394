#include "connectors/postgres/changes.h"

#include "core/pg/quote.h"

/* A row holds 32 bits of its id, which compare rightly within 2^31. This leaves room for a long read. */
static const gint64 OLDEST_USABLE_AGE = 1 << 30;

static const char MAY_READ_CONTROL_FILE[] =
    "SELECT has_function_privilege('pg_control_system()', 'EXECUTE')"
    " AND has_function_privilege('pg_control_checkpoint()', 'EXECUTE')";

/* A restored or promoted server gives out ids again, on a new timeline. */
static const char CLUSTER_AND_TIMELINE[] =
    "(pg_control_system()).system_identifier, (pg_control_checkpoint()).timeline_id";
static const char THIS_SERVER_RUN[] = "pg_postmaster_start_time(), pg_is_in_recovery()";

static const char SNAPSHOT[] =
    "SELECT pg_snapshot_xmin(pg_current_snapshot()), concat_ws('/', %s, oid, $1::text)"
    " FROM pg_database WHERE datname = current_database()";

json_t *postgres_take_watermark(Pg *pg, const Relation *relation, const Schema *columns, GError **error)
{
    g_autoptr(PGresult) allowed = pg_query(pg, MAY_READ_CONTROL_FILE, PG_NO_ARGS, error);
    if (!allowed)
        return NULL;
    g_autofree char *sql =
        sql_format(SNAPSHOT, pg_flag(allowed, 0, 0) ? CLUSTER_AND_TIMELINE : THIS_SERVER_RUN);
    g_autoptr(PGresult) result = pg_query(pg, sql, PG_ARGS(PG_INT(relation->oid)), error);
    if (!result)
        return NULL;
    json_t *numbers = json_object();
    FOR_EACH(Column, column, columns->columns)
        json_object_set(numbers, column->name, json_object_get(relation->numbers, column->name));
    return json_pack("{sI ss sO so}", "xmin", (json_int_t)pg_int(result, 0, 0), "table",
                     pg_text(result, 0, 1), "partitions", relation->descendants, "columns", numbers);
}

/* Adding or renaming a column gives every row a value without writing any. */
static gboolean has_new_column(const json_t *before, const json_t *now)
{
    const char *name;
    json_t *number;
    json_object_foreach(json_object_get(now, "columns"), name, number)
        if (!json_equal(number, json_object_get(json_object_get(before, "columns"), name)))
            return TRUE;
    return FALSE;
}

/* A table that was attached brings rows of any age. */
static void append_new_partitions(GString *sql, const json_t *before, const json_t *now)
{
    g_autoptr(GHashTable) known = g_hash_table_new(NULL, NULL);
    FOR_EACH_JSON(oid, json_object_get(before, "partitions"))
        g_hash_table_add(known, GUINT_TO_POINTER(json_integer_value(oid)));
    g_autoptr(GString) added = g_string_new(NULL);
    FOR_EACH_JSON(oid, json_object_get(now, "partitions"))
        if (!g_hash_table_contains(known, GUINT_TO_POINTER(json_integer_value(oid))))
            sql_append(added, "%s%d", added->len ? "," : "", (gint64)json_integer_value(oid));
    if (added->len)
        sql_append(sql, " OR t.tableoid = ANY ('{%s}'::oid[])", added->str);
}

char *postgres_changed_since(const json_t *before, const json_t *now)
{
    gint64 former_xmin = json_int(before, "xmin"), age = json_int(now, "xmin") - former_xmin;
    if (g_strcmp0(json_text(before, "table"), json_text(now, "table")) != 0 || age < 0 ||
        age > OLDEST_USABLE_AGE || has_new_column(before, now))
        return NULL;
    /* A negative age is that of a frozen row from before a wraparound, or of one that the next read finds. */
    GString *sql = g_string_new(NULL);
    sql_append(sql, "(age(t.xmin) BETWEEN 0 AND (SELECT age('%d'::xid))", former_xmin & G_MAXUINT32);
    append_new_partitions(sql, before, now);
    return g_string_free(g_string_append_c(sql, ')'), FALSE);
}
