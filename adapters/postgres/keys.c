/* The index by which rows are found: a primary key, or for kept versions a plain index. */
#include "adapters/postgres/writer.h"
#include "core/digest.h"
#include "core/strv.h"

#define KEY_PREFIX RESERVED_PREFIX "key_"

enum { SURELY_INDEXED_BYTES = 2000 }; /* an index takes about 2,700 a row, after compressing them */

/* A condition on pg_index: this one serves the plan, whoever made it. */
static const char *serves_plan(const PgWriter *writer)
{
    gboolean unique = writer->plan->apply == APPLY_MERGE;
    g_autoptr(GString) names = g_string_new(unique ? "" : "'" COLUMN_VERSION "'");
    if (!writer->plan->key)
        return "false";
    FOR_EACH_STRING(field, writer->plan->key)
        sql_append(list_next(names), "%L", record_column(writer->record, field));
    return TEXT(writer,
                "indisvalid AND indpred IS NULL AND indexprs IS NULL AND indisunique = %L"
                " AND ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = indrelid"
                "  AND attnum = ANY ((indkey::int2[])[:indnkeyatts - 1]) ORDER BY 1)"
                " = ARRAY(SELECT unnest(ARRAY[%s]::name[]) ORDER BY 1)",
                PG_BOOL(unique), names->str);
}

gboolean keys_present(const PgWriter *writer, gboolean *present, GError **error)
{
    g_autoptr(PGresult) found =
        pg_queryf(writer->pg, error, "SELECT FROM pg_index WHERE indrelid = to_regclass(%L) AND %s",
                  writer->sql.name, serves_plan(writer));
    *present = PQntuples(found) > 0;
    return found != NULL;
}

gboolean keys_drop_outdated(const PgWriter *writer, GError **error)
{
    g_autoptr(PGresult) found =
        pg_queryf(writer->pg, error,
                  "SELECT string_agg(CASE WHEN indisprimary"
                  " THEN format('ALTER TABLE %%s DROP CONSTRAINT %%I', indrelid::regclass, relname)"
                  "  || (SELECT string_agg(format('; ALTER TABLE %%s ALTER %%I DROP NOT NULL',"
                  "                               indrelid::regclass, attname), '')"
                  "      FROM pg_attribute WHERE attrelid = indrelid AND attnum = ANY (indkey))"
                  " ELSE format('DROP INDEX %%s', indexrelid::regclass) END, '; ')"
                  " FROM pg_index JOIN pg_class ON oid = indexrelid"
                  " WHERE indrelid = %L::regclass AND starts_with(relname, '" KEY_PREFIX "') AND NOT (%s)",
                  writer->sql.name, serves_plan(writer));
    return found && (!pg_text(found, 0, 0) || pg_script(writer->pg, pg_text(found, 0, 0), error));
}

static gboolean add_key(const PgWriter *writer, GError **error)
{
    const char *key = KEY_LIST(writer);
    g_autofree char *suffix = random_hex(12);
    if (writer->plan->apply != APPLY_MERGE)
        return pg_runf(writer->pg, NULL, error,
                       "CREATE INDEX " KEY_PREFIX "%s ON %s (%s, " COLUMN_VERSION ")", suffix,
                       writer->sql.name, key);
    g_autoptr(PGresult) primary =
        pg_queryf(writer->pg, error, "SELECT FROM pg_index WHERE indrelid = %L::regclass AND indisprimary",
                  writer->sql.name);
    if (primary && PQntuples(primary) > 0)
        return pg_runf(writer->pg, NULL, error, "CREATE UNIQUE INDEX " KEY_PREFIX "%s ON %s (%s)", suffix,
                       writer->sql.name, key);
    return primary &&
           pg_runf(writer->pg, NULL, error, "ALTER TABLE %s ADD CONSTRAINT " KEY_PREFIX "%s PRIMARY KEY (%s)",
                   writer->sql.name, suffix, key);
}

gboolean keys_build(const PgWriter *writer, GError **error)
{
    gboolean present;
    if (!writer->plan->key)
        return TRUE;
    if (!keys_present(writer, &present, error))
        return FALSE;
    if (present || add_key(writer, error))
        return TRUE;
    if (!g_str_has_prefix(pg_error_state(writer->pg), "23"))
        return FALSE;
    g_clear_error(error);
    return fail_as(
        error, ERROR_INVALID,
        "the rows in %s.%s repeat or lack the key (%s); choose another table, or drop or empty that one",
        writer->target->schema, writer->target->table, KEY_LIST(writer));
}

gboolean keys_index_layout(const PgWriter *writer, const char *relation, GError **error)
{
    FOR_EACH_STRING(field, writer->target->layout_columns) {
        const Column *column = schema_find(writer->record->fields, field);
        if (column ? column->type >= TYPE_JSON : !g_str_equal(field, COLUMN_SYNCED_AT))
            continue;
        const char *name = column ? record_column(writer->record, field) : field;
        g_autoptr(PGresult) bare = pg_queryf(
            writer->pg, error,
            "SELECT FROM pg_attribute WHERE attrelid = %L::regclass AND attname = %L"
            " AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = attrelid AND indkey[0] = attnum)",
            relation, name);
        if (!bare || (PQntuples(bare) > 0 &&
                      !pg_runf(writer->pg, NULL, error, "CREATE INDEX ON %s (%I)", relation, name)))
            return FALSE;
    }
    return TRUE;
}

/* Whether a publication of the destination's wants the table's updates or deletes, and the table has no
 * replica identity to name their rows by. It would refuse them. */
static gboolean lacks_identity(const PgWriter *writer, gboolean *lacks, GError **error)
{
    g_autoptr(PGresult) found = pg_queryf(
        writer->pg, error,
        "SELECT FROM pg_class c, pg_publication p WHERE c.oid = %L::regclass AND (pubupdate OR pubdelete)"
        " AND relreplident <> 'f' AND pg_get_replica_identity_index(c.oid) IS NULL AND (puballtables"
        "  OR EXISTS (SELECT FROM pg_publication_rel WHERE prpubid = p.oid AND prrelid = c.oid)"
        "  OR EXISTS (SELECT FROM pg_publication_namespace WHERE pnpubid = p.oid AND pnnspid = relnamespace))",
        writer->sql.name);
    *lacks = found && PQntuples(found) > 0;
    return found != NULL;
}

gboolean keys_prepare(const PgWriter *writer, GError **error)
{
    const WritePlan *plan = writer->plan;
    gboolean refits = !writer->had_key && !plan->rebuilds, unique = plan->apply == APPLY_MERGE, published;
    if (writer->had_key && unique)
        return TRUE;
    if ((refits && !keys_drop_outdated(writer, error)) || !lacks_identity(writer, &published, error))
        return FALSE;
    gboolean builds = refits && (published || plan->expect != EXPECT_NEW);
    if (builds && !keys_build(writer, error))
        return FALSE;
    return !published || (builds && unique) ||
           pg_runf(writer->pg, NULL, error, "ALTER TABLE %s REPLICA IDENTITY FULL", writer->sql.name);
}

gboolean keys_may_overflow(const PgWriter *writer, const Batch *batch)
{
    g_autoptr(GArray) indexed = g_array_new(FALSE, FALSE, sizeof(guint));
    FOR_EACH(const Column, column, batch->schema->columns) {
        gboolean in_key = strv_has(writer->plan->key, column->name);
        if (!type_is_integer(column->type) &&
            (in_key || strv_has(writer->target->layout_columns, column->name)))
            g_array_append_val(indexed, column_index);
    }
    for (guint row = 0; indexed->len > 0 && row < batch->rows; row++) {
        gint64 bytes = 0;
        for (guint i = 0; i < indexed->len; i++)
            bytes += batch_row(batch, row)[g_array_index(indexed, guint, i)].length;
        if (bytes > SURELY_INDEXED_BYTES)
            return TRUE;
    }
    return FALSE;
}

gboolean keys_index_early(PgWriter *writer, GError **error)
{
    if (writer->indexed_early)
        return TRUE;
    writer->indexed_early = TRUE;
    if (!plan_stages(writer->plan))
        return keys_build(writer, error) && keys_index_layout(writer, writer->sql.name, error);
    /* The constant takes the room of the version that an append table's index has. */
    const char *version = plan_numbers_versions(writer->plan) ? ", (0::bigint)" : "";
    return (!writer->plan->key || pg_runf(writer->pg, NULL, error, "CREATE INDEX ON %s (%s%s)", writer->stage,
                                          KEY_LIST(writer), version)) &&
           keys_index_layout(writer, writer->stage, error);
}
