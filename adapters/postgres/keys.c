/* The index by which rows are found: a primary key, or for kept versions a plain index. */
#include "adapters/postgres/writer.h"
#include "core/digest.h"
#include "core/strv.h"

#define KEY_PREFIX RESERVED_PREFIX "key_"

enum { SURELY_INDEXED_BYTES = 2000 }; /* an index takes about 2,700 a row, after compressing them */

static gboolean wants_index(const Mode *mode)
{
    return mode->key && mode->kind != TABLE_SNAPSHOTS;
}

/* A condition on pg_index: this one serves the mode, whoever made it. */
static char *serves_mode(const PgWriter *writer)
{
    if (!wants_index(writer->mode))
        return g_strdup("false");
    g_autoptr(GString) names = g_string_new(NULL);
    FOR_EACH_STRING(field, writer->mode->key)
        sql_append(names, ", %L", json_text(writer->names, field));
    if (!mode_is_keyed(writer->mode))
        sql_append(names, ", %L", COLUMN_VERSION);
    return sql_format("indisvalid AND indpred IS NULL AND indexprs IS NULL AND indisunique = %L"
                      " AND ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = indrelid"
                      "  AND attnum = ANY ((indkey::int2[])[:indnkeyatts - 1]) ORDER BY 1)"
                      " = ARRAY(SELECT unnest(ARRAY[%s]::name[]) ORDER BY 1)",
                      PG_BOOL(mode_is_keyed(writer->mode)), names->str + 1);
}

gboolean keys_present(const PgWriter *writer, gboolean *present, GError **error)
{
    g_autofree char *serves = serves_mode(writer);
    g_autoptr(PGresult) found = writer_query(
        writer, error, "SELECT FROM pg_index WHERE indrelid = %L::regclass AND %s", writer->table, serves);
    *present = found && PQntuples(found) > 0;
    return found != NULL;
}

gboolean keys_drop_outdated(const PgWriter *writer, GError **error)
{
    g_autofree char *serves = serves_mode(writer);
    g_autoptr(PGresult) found =
        writer_query(writer, error,
                     "SELECT string_agg(CASE WHEN indisprimary"
                     " THEN format('ALTER TABLE %%s DROP CONSTRAINT %%I', indrelid::regclass, relname)"
                     "  || (SELECT string_agg(format('; ALTER TABLE %%s ALTER %%I DROP NOT NULL',"
                     "                               indrelid::regclass, attname), '')"
                     "      FROM pg_attribute WHERE attrelid = indrelid AND attnum = ANY (indkey))"
                     " ELSE format('DROP INDEX %%s', indexrelid::regclass) END, '; ')"
                     " FROM pg_index JOIN pg_class ON oid = indexrelid"
                     " WHERE indrelid = %L::regclass AND starts_with(relname, '" KEY_PREFIX "') AND NOT (%s)",
                     writer->table, serves);
    return found && (!pg_text(found, 0, 0) || pg_script(writer->pg, pg_text(found, 0, 0), error));
}

static gboolean add_key(const PgWriter *writer, GError **error)
{
    g_autofree char *key = clause_key(writer, "");
    g_autofree char *suffix = random_hex(12);
    if (!mode_is_keyed(writer->mode))
        return writer_run(writer, NULL, error, "CREATE INDEX " KEY_PREFIX "%s ON %s (%s, " COLUMN_VERSION ")",
                          suffix, writer->table, key);
    g_autoptr(PGresult) primary = writer_query(
        writer, error, "SELECT FROM pg_index WHERE indrelid = %L::regclass AND indisprimary", writer->table);
    if (primary && PQntuples(primary) > 0)
        return writer_run(writer, NULL, error, "CREATE UNIQUE INDEX " KEY_PREFIX "%s ON %s (%s)", suffix,
                          writer->table, key);
    return primary &&
           writer_run(writer, NULL, error, "ALTER TABLE %s ADD CONSTRAINT " KEY_PREFIX "%s PRIMARY KEY (%s)",
                      writer->table, suffix, key);
}

gboolean keys_build(const PgWriter *writer, GError **error)
{
    gboolean present;
    if (!wants_index(writer->mode))
        return TRUE;
    if (!keys_present(writer, &present, error))
        return FALSE;
    if (present || add_key(writer, error))
        return TRUE;
    if (!g_str_has_prefix(pg_error_state(writer->pg), "23"))
        return FALSE;
    g_autofree char *key = clause_key(writer, "");
    g_clear_error(error);
    return fail_as(
        error, ERROR_INVALID,
        "the rows in %s.%s repeat or lack the key (%s); choose another table, or drop or empty that one",
        writer->target.schema, writer->target.table, key);
}

static gboolean index_layout(const PgWriter *writer, const char *relation, GError **error)
{
    FOR_EACH_STRING(field, writer->target.layout_columns) {
        const Column *column = schema_find(writer->fields, field);
        if (column ? column->type >= TYPE_JSON : !g_str_equal(field, COLUMN_SYNCED_AT))
            continue;
        const char *name = column ? json_text(writer->names, field) : field;
        g_autoptr(PGresult) bare = writer_query(
            writer, error,
            "SELECT FROM pg_attribute WHERE attrelid = %L::regclass AND attname = %L"
            " AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = attrelid AND indkey[0] = attnum)",
            relation, name);
        if (!bare || (PQntuples(bare) > 0 &&
                      !writer_run(writer, NULL, error, "CREATE INDEX ON %s (%I)", relation, name)))
            return FALSE;
    }
    return TRUE;
}

gboolean keys_index_layout(const PgWriter *writer, GError **error)
{
    return index_layout(writer, writer->table, error);
}

gboolean keys_lack_identity(const PgWriter *writer, gboolean *lacks, GError **error)
{
    g_autoptr(PGresult) found = writer_query(
        writer, error,
        "SELECT FROM pg_class c, pg_publication p WHERE c.oid = %L::regclass AND (pubupdate OR pubdelete)"
        " AND relreplident <> 'f' AND pg_get_replica_identity_index(c.oid) IS NULL AND (puballtables"
        "  OR EXISTS (SELECT FROM pg_publication_rel WHERE prpubid = p.oid AND prrelid = c.oid)"
        "  OR EXISTS (SELECT FROM pg_publication_namespace WHERE pnpubid = p.oid AND pnnspid = relnamespace))",
        writer->table);
    *lacks = found && PQntuples(found) > 0;
    return found != NULL;
}

gboolean keys_may_overflow(const PgWriter *writer, const Batch *batch)
{
    g_autoptr(GArray) indexed = g_array_new(FALSE, FALSE, sizeof(guint));
    FOR_EACH(const Column, column, batch->schema->columns) {
        gboolean in_key = wants_index(writer->mode) && strv_has(writer->mode->key, column->name);
        if (!type_is_integer(column->type) &&
            (in_key || strv_has(writer->target.layout_columns, column->name)))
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
    if (!writer->load->staged)
        return keys_build(writer, error) && keys_index_layout(writer, error);
    g_autofree char *key = clause_key(writer, "");
    /* The constant takes the room of the version that an append table's index has. */
    return (!wants_index(writer->mode) ||
            writer_run(writer, NULL, error, "CREATE INDEX ON %s (%s%s)", writer->stage, key,
                       mode_is_keyed(writer->mode) ? "" : ", (0::bigint)")) &&
           index_layout(writer, writer->stage, error);
}
