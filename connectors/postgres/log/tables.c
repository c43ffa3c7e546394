/* What the catalogs say of a log's tables: whether each can be followed, how its publication carries it, and
 * what has happened to it that the log does not tell. Only the last takes a lock on a table. */
#include "connectors/postgres/catalog.h"
#include "connectors/postgres/columns.h"
#include "connectors/postgres/log/log.h"
#include "core/strv.h"

/* In this SQL `c` is a followed table, `m` is that or one of its partitions, and `p` is the publication. */
#define IS_IDENTITY "CASE m.relreplident WHEN 'd' THEN indisprimary WHEN 'i' THEN indisreplident END"
#define HAS_VIRTUAL "EXISTS (SELECT FROM pg_attribute WHERE attrelid = m.oid AND attgenerated = 'v')"

/* Whether `m` has an index that can identify its rows by the key; the condition on `i` is left open. */
#define HAS_INDEX                                                                                            \
    "EXISTS (SELECT FROM pg_index i WHERE indrelid = m.oid AND indisvalid AND indimmediate"                  \
    " AND wanted.key <@ ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = m.oid"                 \
    "  AND attnum = ANY ((indkey::int2[])[:indnkeyatts - 1])) AND "

/* Rows of (rank, whether it applies, why, SQL that removes it). Once a table with no replica identity is
 * published, its updates and deletes fail. A new partition has one only if it inherits a primary key. */
static const char OBSTACLES[] =
    "VALUES (1, m.relpersistence <> 'p', 'it is unlogged', format('ALTER TABLE %s SET LOGGED;', m.name)),"
    " (2, m.oid = c.oid AND row_security_active(c.oid), 'the log would show rows that its policies hide',"
    "  format('ALTER ROLE %I BYPASSRLS /* only if it may see every row of what it reads */;', current_user)),"
    " (3, m.oid = c.oid AND m.relkind = 'p' AND NOT " HAS_INDEX
    "indisprimary), 'a partitioned table needs a primary key',"
    "  format('ALTER TABLE %s ADD PRIMARY KEY (%s);', m.name,"
    "   (SELECT string_agg(quote_ident(part), ', ') FROM unnest(wanted.key) part))),"
    " (4, m.oid <> c.oid AND c.relkind <> 'p', 'other tables inherit from it; follow them one by one', NULL),"
    " (5, EXISTS (SELECT FROM pg_attribute WHERE attrelid = m.oid AND attname = ANY (wanted.key) AND attgenerated <> ''),"
    "  'its key is a generated column, which the log leaves out; set another `primary_key`', NULL),"
    " (6, m.relkind <> 'p' AND CASE m.relreplident WHEN 'f' THEN " HAS_VIRTUAL
    " ELSE NOT " HAS_INDEX IS_IDENTITY ") END,"
    "  CASE WHEN " HAS_VIRTUAL
    " THEN 'a virtual column cannot be in a replica identity, so that must be its primary key'"
    "   ELSE 'its replica identity does not hold its key' END,"
    "  'ALTER TABLE ' || m.name || ' REPLICA IDENTITY ' || CASE WHEN c.relkind = 'p' OR " HAS_INDEX
    "indisprimary)"
    "   THEN 'DEFAULT;' WHEN NOT " HAS_VIRTUAL " THEN 'FULL;' END),"
    " (7, m.oid = c.oid AND p.pubviaroot AND carried.ancestor IS NOT NULL,"
    "  format('the publication gives its changes as those of `%s`; follow that table instead', carried.ancestor), NULL)";

/* Whether two rows can have one key, if only until their statement or transaction ends. */
static const char KEY_REPEATS[] =
    "NOT EXISTS (SELECT FROM pg_index i WHERE indrelid = c.oid AND indisunique AND indisvalid AND indimmediate"
    " AND indpred IS NULL AND indexprs IS NULL AND wanted.key @> ARRAY(SELECT attname::text FROM pg_attribute"
    "  WHERE attrelid = c.oid AND attnum = ANY ((indkey::int2[])[:indnkeyatts - 1])))";

/* An entry for each way in which the publication has `member`. One that ends and begins again is another. A
 * table's row in pg_depend is renewed when it moves to another schema. */
#define ENTRIES                                                                                              \
    "SELECT oid::text FROM pg_publication_rel WHERE prrelid = member AND prpubid = p.oid"                    \
    " UNION ALL SELECT 'all' WHERE p.puballtables"
static const char ENTRIES_SINCE_15[] = ENTRIES
    " UNION ALL SELECT concat(s.oid, '.', d.xmin) FROM pg_publication_namespace s JOIN pg_depend d ON refobjid = pnnspid"
    " WHERE pnpubid = p.oid AND classid = 'pg_class'::regclass AND objid = member AND refclassid = 'pg_namespace'::regclass";

/* A list of columns will do if it has every selected one. Generated ones are read from the table anyway. */
static const char FILTERED_SINCE_15[] =
    "EXISTS (SELECT FROM pg_publication_rel WHERE prrelid = c.oid AND prpubid = p.oid AND (prqual IS NOT NULL"
    " OR prattrs IS NOT NULL AND EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0"
    "  AND attgenerated = '' AND (attname = ANY (wanted.columns)) IS NOT FALSE AND attnum <> ALL (prattrs::int2[]))))";

/* A truncation, or a rewrite that may change values, gives a table a new file. A partition that was detached
 * for a while has a new row in pg_inherits. pg_publication_tables is not asked, as it waits for tables'
 * locks. */
static const char SURVEY[] = "SELECT wanted.name, " FULL_NAME(
    "c") ", family.obstacle, family.cures, family.incurable, concat_ws(' ',"
         "  CASE WHEN NOT has_schema_privilege(n.oid, 'USAGE') THEN format('GRANT USAGE ON SCHEMA %%I TO %%I;', nspname, current_user) END,"
         "  CASE WHEN NOT has_table_privilege(c.oid, 'SELECT') THEN format('GRANT SELECT ON %%s TO %%I;', " FULL_NAME(
             "c") ", current_user) END),"
                  " pg_has_role(c.relowner, 'USAGE'), carried.entries IS NOT NULL, %s, c.relkind = 'p' AND NOT p.pubviaroot,"
                  " json_build_object('id', c.oid::bigint, 'files', family.files, 'repeats', %s, 'layout', json_build_object("
                  "  'columns', columns.all, 'notes', columns.notes,"
                  "  'identity', concat_ws('/', c.oid, carried.entries, wanted.key, columns.key, p.xmin)))"
                  " FROM json_to_recordset($2) wanted (name text, schema text, relation text, key text[], columns text[])"
                  " JOIN pg_namespace n ON nspname = wanted.schema"
                  " JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = wanted.relation::name"
                  " LEFT JOIN pg_publication p ON pubname = $1,"
                  " LATERAL (SELECT string_agg(entry, ',' ORDER BY entry) AS entries,"
                  "  min(member::regclass::text) FILTER (WHERE member <> c.oid) AS ancestor"
                  "  FROM unnest(CASE WHEN c.relispartition THEN ARRAY(SELECT relid::oid FROM pg_partition_ancestors(c.oid))"
                  "   ELSE ARRAY[c.oid] END) member, LATERAL (%s) found (entry)) carried,"
                  " LATERAL (SELECT substr(min(first), 2) AS obstacle, string_agg(cures, ' ' ORDER BY m.oid <> c.oid) AS cures,"
                  "  bool_or(incurable) AS incurable, json_object_agg(m.oid,"
                  "   concat(m.relfilenode, ARRAY(SELECT xmin FROM pg_inherits WHERE inhrelid = m.oid))) AS files"
                  "  FROM unnest(ARRAY(%s) || c.oid) member,"
                  "  LATERAL (SELECT *, " FULL_NAME(
                      "pg_class") " AS name FROM pg_class WHERE oid = member OFFSET 0) m,"
                                  "  LATERAL (SELECT min(concat(rank, why, '; run `' || cure || '`')) AS first, string_agg(cure, ' ' ORDER BY rank) AS cures,"
                                  "   bool_or(cure IS NULL) AS incurable FROM (%s) obstacles (rank, applies, why, cure) WHERE applies) own) family,"
                                  " LATERAL (SELECT json_object_agg(attname, concat_ws('/', attnum, atttypid, atttypmod, notes->>'money scale')) AS all,"
                                  "  json_object_agg(attname, notes) FILTER (WHERE notes IS NOT NULL) AS notes,"
                                  "  array_agg(attnum ORDER BY attnum) FILTER (WHERE attname = ANY (wanted.key)) AS key"
                                  "  FROM pg_attribute a, LATERAL (SELECT %s AS notes OFFSET 0) noted"
                                  "  WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped) columns";

static json_t *column_names(const Schema *columns)
{
    json_t *names = json_array();
    FOR_EACH(const Column, column, columns->columns)
        json_array_append_new(names, json_string(column->name));
    return names;
}

PGresult *tables_look(Pg *pg, const LogState *log_state, const GPtrArray *tables, GError **error)
{
    g_autoptr(json_t) wanted = json_array();
    FOR_EACH(const LogTable, table, tables)
        json_array_append_new(wanted,
                              json_pack("{ss ss ss so so*}", "name", table->entity->name, "schema",
                                        table->entity->schema_name, "relation", table->entity->table_name,
                                        "key", json_from_strv(STRV(table->key)), "columns",
                                        log_state->publication ? column_names(table->columns) : NULL));
    g_autofree char *text = json_to_text(wanted);
    gboolean is_15 = pg_major(pg) >= 15;
    g_autofree char *sql =
        sql_format(SURVEY, is_15 ? FILTERED_SINCE_15 : "false", KEY_REPEATS,
                   is_15 ? ENTRIES_SINCE_15 : ENTRIES, POSTGRES_DESCENDANTS, OBSTACLES, POSTGRES_TYPE_NOTES);
    return pg_query_prepared(pg, sql, PG_ARGS(publication_of(log_state), text), error);
}

/* The server's own rule, which asks less than following does: any replica identity will do. */
static const char WITHOUT_IDENTITY[] = "SELECT coalesce(json_agg(" FULL_NAME(
    "c") "), '[]')"
         " FROM pg_publication p JOIN pg_publication_rel ON prpubid = p.oid JOIN pg_class c ON c.oid = prrelid"
         " WHERE pubname = $1 AND (pubupdate OR pubdelete OR $2) AND EXISTS ("
         "  SELECT FROM unnest(CASE c.relkind WHEN 'p' THEN ARRAY(%s) ELSE ARRAY[c.oid] END) member,"
         "  LATERAL (SELECT oid, relreplident FROM pg_class WHERE oid = member AND relkind = 'r' OFFSET 0) m"
         "  WHERE CASE m.relreplident WHEN 'f' THEN " HAS_VIRTUAL " ELSE NOT EXISTS ("
         "   SELECT FROM pg_index WHERE indrelid = m.oid AND indisvalid AND indimmediate AND " IS_IDENTITY
         ") END OFFSET 0)";

json_t *tables_without_identity(Pg *pg, const char *publication, gboolean even_unharmed, GError **error)
{
    g_autofree char *sql = sql_format(WITHOUT_IDENTITY, POSTGRES_DESCENDANTS);
    g_autoptr(PGresult) found =
        pg_query_prepared(pg, sql, PG_ARGS(publication, PG_BOOL(even_unharmed)), error);
    return found ? pg_json(found, 0, 0) : NULL;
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

static char *describe_drift(const LogTable *table, const json_t *former)
{
    json_t *before = from_layout(former, "columns"), *now = from_layout(table->structure, "columns"), *column;
    g_autoptr(GString) text = g_string_new(NULL);
    const char *name;
    json_object_foreach(now, name, column)
        if (selection_includes(table->selection, name) && !json_equal(column, json_object_get(before, name)))
            g_string_append_printf(text,
                                   json_object_get(before, name) ? "; `%s` was replaced, or its type changed"
                                                                 : "; `%s` was added",
                                   name);
    json_object_foreach(before, name, column)
        if (selection_includes(table->selection, name) && !json_object_get(now, name))
            g_string_append_printf(text, "; `%s` left the source, and its stored values stay", name);
    return text->len ? g_strdup(text->str + 2) : NULL;
}

gboolean tables_find_gap(Source *source, const LogTable *table, const json_t *former, TableGap *found,
                         GError **error)
{
    *found = (TableGap){GAP_UNKNOWN, .drift = describe_drift(table, former)};
    if (!json_equal(from_layout(former, "identity"), from_layout(table->structure, "identity"))) {
        found->cause = "it was replaced or had left the publication, or the publication was altered";
        return TRUE;
    }
    g_autofree char *before = json_to_text(json_object_get(former, "files"));
    g_autofree char *now = json_to_text(json_object_get(table->structure, "files"));
    g_autoptr(PGresult) differ = pg_query(pg_of(source), FILES_DIFFER, PG_ARGS(before, now), error);
    if (differ)
        found->gap = pg_flag(differ, 0, 0) || has_changed_type(table, former) ? GAP_ROWS
                     : has_new_column(table, former)                          ? GAP_VALUES
                                                                              : GAP_NONE;
    return differ != NULL;
}
