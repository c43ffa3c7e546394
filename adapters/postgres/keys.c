/* The index by which rows are found: a primary key, or for kept versions a plain index. */
#include "adapters/postgres/writer.h"
#include "core/digest.h"
#include "core/strv.h"

#define KEY_PREFIX RESERVED_PREFIX "key_"

enum { SURELY_INDEXED_BYTES = 2000 }; /* an index takes about 2,700 a row, after compressing them */

static const char *key_names(const PgWriter *writer)
{
    g_autoptr(GString) names = g_string_new(NULL);
    FOR_EACH_STRING(field, writer->plan->key)
        sql_append(list_next(names), "%L", record_column(writer->record, field));
    return TEXT(writer, "%s", names->str);
}

/* A condition on pg_index: this one serves the plan, whoever made it. */
static const char *serves_plan(const PgWriter *writer)
{
    gboolean unique = writer->plan->apply == APPLY_MERGE;
    if (!writer->plan->key)
        return "false";
    return TEXT(writer,
                "indisvalid AND indpred IS NULL AND indexprs IS NULL AND indisunique = %L"
                " AND ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = indrelid"
                "  AND attnum = ANY ((indkey::int2[])[:indnkeyatts - 1]) ORDER BY 1)"
                " = ARRAY(SELECT unnest(ARRAY[%s%s]::name[]) ORDER BY 1)",
                PG_BOOL(unique), key_names(writer), unique ? "" : ", '" COLUMN_VERSION "'");
}

/* A row for each index that serves the plan. It has the name of one that is yet to become the primary key. */
static PGresult *find_keys(const PgWriter *writer, GError **error)
{
    return pg_queryf(
        writer->pg, error,
        "SELECT (SELECT relname FROM pg_class WHERE oid = indexrelid AND relkind = 'i' AND starts_with(relname, '" KEY_PREFIX
        "')"
        "  AND indisunique AND NOT EXISTS (SELECT FROM pg_index other WHERE other.indrelid = i.indrelid AND other.indisprimary)"
        "  AND NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = indrelid AND attnum = ANY (indkey) AND NOT attnotnull))"
        " FROM pg_index i WHERE indrelid = to_regclass(%L) AND %s ORDER BY 1",
        writer->sql.name, serves_plan(writer));
}

gboolean keys_present(const PgWriter *writer, gboolean *present, GError **error)
{
    g_autoptr(PGresult) found = find_keys(writer, error);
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
    return found && (!pg_text(found, 0, 0) || alter_table(writer, pg_text(found, 0, 0), error));
}

/* Building a primary key locks readers out, and building an index does not. So unless the commit is a moment
 * away, the table gets a unique index, which promote() later makes its primary key in an instant. That cannot
 * be done to a partitioned table. */
static gboolean suits_primary_key(const PgWriter *writer, gboolean commits_soon, gboolean *suits,
                                  GError **error)
{
    g_autoptr(PGresult) found = pg_queryf(
        writer->pg, error,
        "SELECT FROM pg_class c WHERE oid = %L::regclass AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary)"
        " AND (%L AND pg_relation_size(oid) <= %d OR relkind = 'p' OR EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attname IN (%s) AND NOT attnotnull))",
        writer->sql.name, PG_BOOL(commits_soon), (gint64)SMALL_TABLE_BYTES, key_names(writer));
    *suits = PQntuples(found) > 0;
    return found != NULL;
}

static gboolean promote(const PgWriter *writer, const char *index, GError **error)
{
    return alter_table(writer,
                       TEXT(writer, "ALTER TABLE %s ADD PRIMARY KEY USING INDEX %I", writer->sql.name, index),
                       error);
}

/* Sets *primary when the key that it adds is the table's primary one. */
static gboolean add_key(const PgWriter *writer, gboolean commits_soon, gboolean *primary, GError **error)
{
    g_autofree char *suffix = random_hex(12);
    const char *table = writer->sql.name, *key = KEY_LIST(writer);
    *primary = FALSE;
    if (writer->plan->apply != APPLY_MERGE)
        return alter_table(
            writer,
            TEXT(writer, "CREATE INDEX " KEY_PREFIX "%s ON %s (%s, " COLUMN_VERSION ")", suffix, table, key),
            error);
    if (!suits_primary_key(writer, commits_soon, primary, error))
        return FALSE;
    return alter_table(
        writer,
        *primary ? TEXT(writer, "ALTER TABLE %s ADD CONSTRAINT " KEY_PREFIX "%s PRIMARY KEY (%s)", table,
                        suffix, key)
                 : TEXT(writer, "CREATE UNIQUE INDEX " KEY_PREFIX "%s ON %s (%s)", suffix, table, key),
        error);
}

static gboolean explain_no_key(const PgWriter *writer, GError **error)
{
    if (!g_str_has_prefix(pg_error_state(writer->pg), "23"))
        return FALSE;
    g_clear_error(error);
    return fail_as(
        error, ERROR_INVALID,
        "the rows in %s.%s repeat or lack the key (%s); choose another table, or drop or empty that one",
        writer->target->schema, writer->target->table, KEY_LIST(writer));
}

/* Builds the key unless it is there. Sets *to_promote to an index that is yet to become the primary key, or
 * to NULL. */
static gboolean build_key(const PgWriter *writer, gboolean commits_soon, const char **to_promote,
                          GError **error)
{
    *to_promote = NULL;
    if (!writer->plan->key)
        return TRUE;
    g_autoptr(PGresult) found = find_keys(writer, error);
    if (found && PQntuples(found) == 0) {
        gboolean primary;
        if (!add_key(writer, commits_soon, &primary, error))
            return explain_no_key(writer, error);
        if (primary || writer->plan->apply != APPLY_MERGE)
            return TRUE;
        PQclear(found);
        found = find_keys(writer, error);
    }
    if (found && pg_text(found, 0, 0))
        *to_promote = TEXT(writer, "%s", pg_text(found, 0, 0));
    return found != NULL;
}

gboolean keys_build(const PgWriter *writer, GError **error)
{
    return build_key(writer, FALSE, &(const char *){NULL}, error);
}

static gboolean index_layout(const PgWriter *writer, const char *relation, GError **error)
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
        const char *create = TEXT(writer, "CREATE INDEX ON %s (%I)", relation, name);
        if (!bare || (PQntuples(bare) > 0 &&
                      !(relation == writer->stage ? alter_briefly : alter_table)(writer, create, error)))
            return FALSE;
    }
    return TRUE;
}

/* The unique index does all that Weir needs. So if a reader is in the way of promoting it, the load is kept,
 * and the next read tries again. */
gboolean keys_complete(const PgWriter *writer, GError **error)
{
    const char *to_promote;
    if (!build_key(writer, TRUE, &to_promote, error) || !index_layout(writer, writer->sql.name, error))
        return FALSE;
    if (!to_promote)
        return TRUE;
    g_autoptr(GError) failure = NULL;
    if (pg_script(writer->pg, "SAVEPOINT promoting", &failure) && promote(writer, to_promote, &failure))
        return TRUE;
    return error_is(failure, ERROR_BLOCKED) ? pg_script(writer->pg, "ROLLBACK TO promoting", error)
                                            : fail_with(error, &failure);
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
    const char *to_promote = NULL;
    if (builds && !build_key(writer, TRUE, &to_promote, error))
        return FALSE;
    if (published && to_promote)
        return promote(writer, to_promote, error);
    return !published || (builds && unique) ||
           alter_table(writer, TEXT(writer, "ALTER TABLE %s REPLICA IDENTITY FULL", writer->sql.name), error);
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
        return keys_build(writer, error) && index_layout(writer, writer->sql.name, error);
    /* The constant takes the room of the version that an append table's index has. */
    const char *version = plan_numbers_versions(writer->plan) ? ", (0::bigint)" : "";
    return (!writer->plan->key || pg_runf(writer->pg, NULL, error, "CREATE INDEX ON %s (%s%s)", writer->stage,
                                          KEY_LIST(writer), version)) &&
           index_layout(writer, writer->stage, error);
}
