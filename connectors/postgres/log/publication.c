/* Which tables the log carries, and what has happened to them that it does not tell. */
#include "connectors/postgres/catalog.h"
#include "connectors/postgres/columns.h"
#include "connectors/postgres/log/log.h"
#include "core/strv.h"

/* Whether `m` has an index that can identify its rows by the key; the condition on `i` is left open. */
#define HAS_INDEX                                                                                            \
    "EXISTS (SELECT FROM pg_index i WHERE indrelid = m.oid AND indisvalid AND indimmediate"                  \
    " AND wanted.key <@ ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = m.oid"                 \
    "  AND attnum = ANY ((indkey::int2[])[:indnkeyatts - 1])) AND "

/* Once a table with no replica identity is published, its updates and deletes fail. A new partition has one
 * only if it inherits a primary key. */
static const char OBSTACLE[] =
    "CASE WHEN m.relpersistence <> 'p' THEN format('it is unlogged; run `ALTER TABLE %s SET LOGGED;`', m.oid::regclass)"
    " WHEN row_security_active(c.oid)"
    "  THEN format('the log would show rows that its policies hide; if it may, run `ALTER ROLE %I BYPASSRLS;`', current_user)"
    " WHEN m.relkind = 'p' THEN CASE WHEN NOT " HAS_INDEX "indisprimary) THEN"
    "  format('a partitioned table needs a primary key; run `ALTER TABLE %s ADD PRIMARY KEY (%s);`', m.oid::regclass,"
    "   (SELECT string_agg(quote_ident(part), ', ') FROM unnest(wanted.key) part)) END"
    " WHEN m.oid <> c.oid AND c.relkind <> 'p' THEN 'other tables inherit from it; follow them one by one'"
    " WHEN EXISTS (SELECT FROM pg_attribute WHERE attrelid = m.oid AND attname = ANY (wanted.key) AND attgenerated <> '')"
    "  THEN 'its key is a generated column, which the log leaves out; set another `primary_key`'"
    " WHEN m.relreplident = 'f' AND EXISTS (SELECT FROM pg_attribute WHERE attrelid = m.oid AND attgenerated = 'v')"
    "  THEN format('a virtual column cannot be in a replica identity; give it a primary key and run"
    " `ALTER TABLE %s REPLICA IDENTITY DEFAULT;`', m.oid::regclass)"
    " WHEN m.relreplident <> 'f' AND NOT " HAS_INDEX
    "CASE m.relreplident WHEN 'd' THEN indisprimary WHEN 'i' THEN indisreplident END)"
    "  THEN format('its replica identity does not hold its key; run `ALTER TABLE %s REPLICA IDENTITY %s;`', m.oid::regclass,"
    "   CASE WHEN " HAS_INDEX "indisprimary) THEN 'DEFAULT' ELSE 'FULL' END) END";

/* Whether two rows can have one key, if only until their statement or transaction ends. */
static const char KEY_REPEATS[] =
    "NOT EXISTS (SELECT FROM pg_index i WHERE indrelid = c.oid AND indisunique AND indisvalid AND indimmediate"
    " AND indpred IS NULL AND indexprs IS NULL AND wanted.key @> ARRAY(SELECT attname::text FROM pg_attribute"
    "  WHERE attrelid = c.oid AND attnum = ANY ((indkey::int2[])[:indnkeyatts - 1])))";

/* A truncation, or a rewrite that may change values, gives a table a new file. A partition that was detached
 * for a while has a new row in pg_inherits. */
static const char SURVEY[] =
    "SELECT wanted.name, c.oid::regclass, family.obstacle, published.oid IS NOT NULL,"
    " CASE WHEN NOT pg_has_role(c.relowner, 'USAGE') THEN format('GRANT %%I TO %%I;', pg_get_userbyid(c.relowner), current_user) END,"
    " json_build_object('id', c.oid::bigint, 'files', family.files, 'repeats', %s, 'layout', json_build_object("
    "  'columns', columns.all, 'notes', columns.notes, 'identity', concat_ws('/', c.oid, published.oid, wanted.key, columns.key,"
    "   (SELECT xmin FROM pg_publication WHERE pubname = $1))))"
    " FROM json_to_recordset($2) wanted (name text, schema text, relation text, key text[])"
    " JOIN pg_namespace n ON nspname = wanted.schema"
    " JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = wanted.relation::name"
    " LEFT JOIN pg_publication_rel published ON prrelid = c.oid"
    "  AND prpubid = (SELECT oid FROM pg_publication WHERE pubname = $1)"
    "  AND to_jsonb(published)->>'prqual' IS NULL AND to_jsonb(published)->>'prattrs' IS NULL,"
    " LATERAL (SELECT min(%s) AS obstacle, json_object_agg(m.oid,"
    "  concat(m.relfilenode, ARRAY(SELECT xmin FROM pg_inherits WHERE inhrelid = m.oid))) AS files"
    "  FROM unnest(ARRAY(%s) || c.oid) member, LATERAL (SELECT * FROM pg_class WHERE oid = member OFFSET 0) m) family,"
    " LATERAL (SELECT json_object_agg(attname, concat_ws('/', attnum, atttypid, atttypmod, notes->>'money scale')) AS all,"
    "  json_object_agg(attname, notes) FILTER (WHERE notes IS NOT NULL) AS notes,"
    "  array_agg(attnum ORDER BY attnum) FILTER (WHERE attname = ANY (wanted.key)) AS key"
    "  FROM pg_attribute a, LATERAL (SELECT %s AS notes OFFSET 0) noted"
    "  WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped) columns";

enum { AT_NAME, AT_RELATION, AT_OBSTACLE, AT_PUBLISHED, AT_GRANT, AT_STRUCTURE };

/* With no writer in the middle of a transaction, each change is either in the log or seen by the next read.
 */
#define ADDITION "LOCK TABLE %s IN SHARE MODE; ALTER PUBLICATION %I ADD TABLE %s;"
/* Writers queue behind a lock that is waited for. */
#define BRIEFLY "SET LOCAL lock_timeout = '500ms';"

static PGresult *look_at(Pg *pg, const char *name, const json_t *wanted, GError **error)
{
    g_autofree char *text = json_to_text(wanted);
    g_autofree char *sql =
        sql_format(SURVEY, KEY_REPEATS, OBSTACLE, POSTGRES_DESCENDANTS, POSTGRES_TYPE_NOTES);
    return pg_query_prepared(pg, sql, PG_ARGS(name, text), error);
}

static PGresult *look(Pg *pg, const char *name, const GPtrArray *tables, GError **error)
{
    g_autoptr(json_t) wanted = json_array();
    FOR_EACH(const LogTable, table, tables)
        json_array_append_new(wanted,
                              json_pack("{ss ss ss so}", "name", table->entity->name, "schema",
                                        table->entity->schema_name, "relation", table->entity->table_name,
                                        "key", json_from_strv(STRV(table->key))));
    return look_at(pg, name, wanted, error);
}

/* A table that is too busy is left for the next time. */
static gboolean try_briefly(Pg *pg, const char *statements, GError **error)
{
    g_autoptr(GError) failure = NULL;
    g_autofree char *sql = g_strconcat(BRIEFLY, statements, NULL);
    return pg_script(pg, sql, &failure) || (g_str_equal(pg_error_state(pg), "55P03") && pg_is_idle(pg)) ||
           fail_with(error, &failure);
}

static gboolean drop_others(Pg *pg, const char *name, const PGresult *rows, GError **error)
{
    g_autoptr(json_t) kept = json_array();
    for (int row = 0; row < PQntuples(rows); row++)
        if (pg_flag(rows, row, AT_PUBLISHED) && !pg_text(rows, row, AT_OBSTACLE))
            json_array_append_new(kept, json_string(pg_text(rows, row, AT_RELATION)));
    g_autofree char *text = json_to_text(kept);
    g_autoptr(PGresult) others = pg_query(
        pg,
        "SELECT format('ALTER PUBLICATION %I DROP TABLE ONLY %s', pubname, prrelid::regclass)"
        " FROM pg_publication p JOIN pg_publication_rel ON prpubid = p.oid"
        " WHERE pubname = $1 AND prrelid::regclass::text NOT IN (SELECT json_array_elements_text($2))",
        PG_ARGS(name, text), error);
    for (int row = 0; others && row < PQntuples(others); row++)
        if (!try_briefly(pg, pg_text(others, row, 0), error))
            return FALSE;
    return others != NULL;
}

/* Asked for no key, a table has only the obstacles that no flow could get past. */
gboolean publication_protect(Source *source, const char *name, GError **error)
{
    Pg *pg = pg_of(source);
    g_autoptr(json_t) published = pg_query_json(
        pg,
        "SELECT coalesce(json_agg(json_build_object('schema', schemaname, 'relation', tablename, 'key', '[]'::json)), '[]')"
        " FROM pg_publication_tables WHERE pubname = $1",
        PG_ARGS(name), error);
    g_autoptr(PGresult) rows = published ? look_at(pg, name, published, error) : NULL;
    for (int row = 0; rows && row < PQntuples(rows); row++) {
        g_autofree char *removal =
            sql_format("ALTER PUBLICATION %I DROP TABLE ONLY %s", name, pg_text(rows, row, AT_RELATION));
        if (pg_text(rows, row, AT_OBSTACLE) && !try_briefly(pg, removal, error))
            return FALSE;
    }
    return rows != NULL;
}

static char *addition(const char *name, const PGresult *rows, int row)
{
    const char *relation = pg_text(rows, row, AT_RELATION);
    return sql_format(ADDITION, relation, name, relation);
}

static gboolean mend(Pg *pg, const char *name, const GPtrArray *tables, GError **error)
{
    g_autoptr(PGresult) rows = slot_check_standbys(pg, error) ? look(pg, name, tables, error) : NULL;
    if (!rows || !drop_others(pg, name, rows, error))
        return FALSE;
    for (int row = 0; row < PQntuples(rows); row++) {
        if (pg_flag(rows, row, AT_PUBLISHED) || pg_text(rows, row, AT_OBSTACLE) ||
            pg_text(rows, row, AT_GRANT))
            continue;
        g_autofree char *statements = addition(name, rows, row);
        if (!try_briefly(pg, statements, error))
            return FALSE;
    }
    return TRUE;
}

static json_t *verdict(const char *name, const PGresult *rows, int row)
{
    if (pg_text(rows, row, AT_OBSTACLE))
        return json_string(pg_text(rows, row, AT_OBSTACLE));
    if (pg_flag(rows, row, AT_PUBLISHED))
        return pg_json(rows, row, AT_STRUCTURE);
    if (!pg_text(rows, row, AT_GRANT))
        return json_string("it is published as soon as no long transaction is writing to it");
    g_autofree char *statements = addition(name, rows, row);
    return json_sprintf("only its owner can publish it; run `%s`, or as a superuser `BEGIN; %s COMMIT;`",
                        pg_text(rows, row, AT_GRANT), statements);
}

json_t *publication_survey(Source *source, const char *name, const GPtrArray *tables, gboolean mends,
                           GError **error)
{
    g_autoptr(PGresult) rows =
        !mends || mend(pg_of(source), name, tables, error) ? look(pg_of(source), name, tables, error) : NULL;
    json_t *survey = rows ? json_object() : NULL;
    for (int row = 0; rows && row < PQntuples(rows); row++)
        json_object_set_new(survey, pg_text(rows, row, AT_NAME), verdict(name, rows, row));
    return survey;
}

static json_t *from_layout(const json_t *structure, const char *part)
{
    return json_object_get(json_object_get(structure, "layout"), part);
}

static gboolean has_new_column(const LogTable *table, const json_t *former)
{
    const char *name;
    json_t *column;
    json_object_foreach(from_layout(table->structure, "columns"), name, column)
        if (selection_includes(table->selection, name) &&
            !json_equal(column, json_object_get(from_layout(former, "columns"), name)))
            return TRUE;
    return FALSE;
}

/* That changes values, and perhaps keys, with no row being written. */
static gboolean has_changed_type(const LogTable *table, const json_t *former)
{
    FOR_EACH(const Column, column, table->columns->columns)
        if (type_notes_differ(json_object_get(from_layout(former, "notes"), column->name),
                              json_object_get(from_layout(table->structure, "notes"), column->name)))
            return TRUE;
    return FALSE;
}

/* A partition that was attached may have brought rows. One that is still empty did not, but if it was
 * truncated the log may have. */
static const char FILES_DIFFER[] =
    "SELECT EXISTS (SELECT FROM jsonb_each($1) former FULL JOIN jsonb_each($2) present USING (key)"
    " WHERE CASE WHEN former.value IS NULL THEN pg_relation_size(key::oid) > 0 OR pg_relation_filenode(key::oid) <> key::oid"
    "  ELSE former.value IS DISTINCT FROM present.value END)";

gboolean publication_find_gap(Source *source, const LogTable *table, const json_t *former, Gap *gap,
                              GError **error)
{
    *gap = GAP_UNKNOWN;
    if (!json_equal(from_layout(former, "identity"), from_layout(table->structure, "identity")))
        return TRUE;
    g_autofree char *before = json_to_text(json_object_get(former, "files"));
    g_autofree char *now = json_to_text(json_object_get(table->structure, "files"));
    g_autoptr(PGresult) differ = pg_query(pg_of(source), FILES_DIFFER, PG_ARGS(before, now), error);
    if (differ)
        *gap = pg_flag(differ, 0, 0) || has_changed_type(table, former) ? GAP_ROWS
               : has_new_column(table, former)                          ? GAP_VALUES
                                                                        : GAP_NONE;
    return differ != NULL;
}
