#include "connectors/postgres/columns.h"

#include <string.h>

#include "core/error.h"
#include "core/pg/quote.h"
#include "core/pg/types.h"

#define MONEY "790"
#define MONEY_ARRAY "791"
#define FIRST_ADDED_TYPE "10000"
#define FIRST_USER_OBJECT "16384"
/* Money is stored in the smallest unit of the currency that the server is set to. */
#define MONEY_SCALE "scale(0::money::numeric)"

/* It goes down through domains and arrays. Of the built-in types, money and the reg… ones mean something
 * else on another server, and the vectors and those with no array type cannot always be read back. An array
 * is cast element by element, so a type's own cast to text would give other text than its log has. */
const char POSTGRES_PORTABLE_TYPE[] =
    "(WITH RECURSIVE layer(type, modifier, arrays, depth) AS ("
    "   SELECT a.atttypid, a.atttypmod, 0, 0"
    "   UNION ALL"
    "   SELECT CASE t.typtype WHEN 'd' THEN t.typbasetype ELSE t.typelem END,"
    "          CASE t.typtype WHEN 'd' THEN t.typtypmod ELSE modifier END,"
    "          arrays + (t.typtype <> 'd')::int, depth + 1"
    "   FROM layer, LATERAL (SELECT * FROM pg_type WHERE oid = type OFFSET 0) t"
    "   WHERE t.typtype = 'd' OR t.oid = (SELECT typarray FROM pg_type WHERE oid = t.typelem))"
    " SELECT CASE WHEN arrays < 2 AND t.oid = " MONEY
    "             THEN format('numeric(19,%s)%s', " MONEY_SCALE ", repeat('[]', arrays))"
    "             WHEN arrays < 2 AND t.oid < " FIRST_ADDED_TYPE
    " AND t.typtype IN ('b', 'r', 'm') AND t.typarray <> 0"
    "              AND t.typsend <> 0 AND t.typname NOT LIKE 'reg%'"
    "              AND t.typname NOT IN ('int2vector', 'oidvector')"
    "             THEN format_type(CASE arrays WHEN 0 THEN t.oid ELSE t.typarray END, modifier)"
    "             WHEN arrays = 1 AND t.typdelim = ',' AND EXISTS (SELECT FROM pg_cast WHERE castsource = t.oid"
    "              AND casttarget = 'text'::regtype AND castmethod = 'f') THEN NULL"
    "             WHEN arrays > 0 THEN 'text[]' END"
    " FROM (SELECT * FROM layer ORDER BY depth DESC LIMIT 1) innermost JOIN pg_type t ON t.oid = type)";

/* A value of a reg… type is an object's number, and reads as its name. */
#define NAMES_IN(catalog, type)                                                                              \
    "SELECT oid, oid::" type "::text FROM " catalog " WHERE oid >= " FIRST_USER_OBJECT                       \
    " AND EXISTS (SELECT FROM parts WHERE oid = '" type "'::regtype)"
/* clang-format off */
#define NAMED_OBJECTS                                        \
    NAMES_IN("pg_class", "regclass")                         \
    " UNION ALL " NAMES_IN("pg_type", "regtype")             \
    " UNION ALL " NAMES_IN("pg_proc", "regproc")             \
    " UNION ALL " NAMES_IN("pg_proc", "regprocedure")        \
    " UNION ALL " NAMES_IN("pg_operator", "regoper")         \
    " UNION ALL " NAMES_IN("pg_operator", "regoperator")     \
    " UNION ALL " NAMES_IN("pg_roles", "regrole")            \
    " UNION ALL " NAMES_IN("pg_namespace", "regnamespace")   \
    " UNION ALL " NAMES_IN("pg_collation", "regcollation")   \
    " UNION ALL " NAMES_IN("pg_ts_config", "regconfig")      \
    " UNION ALL " NAMES_IN("pg_ts_dict", "regdictionary")
/* clang-format on */

/* A virtual column stores nothing, so a new expression writes no row. */
#define VIRTUAL_COLUMN                                                                                       \
    "FROM pg_attribute v JOIN pg_attrdef d ON (adrelid, adnum) = (v.attrelid, v.attnum)"                     \
    " WHERE (v.attrelid, v.attnum) = (a.attrelid, a.attnum) AND v.attgenerated = 'v'"

/* `part` is the type and every type inside it: under domains, arrays, ranges and composites, at any depth. */
const char POSTGRES_TYPE_NOTES[] =
    "CASE WHEN a.atttypid >= " FIRST_ADDED_TYPE " OR a.atttypid IN (" MONEY ", " MONEY_ARRAY ")"
    " OR starts_with(a.atttypid::regtype::text, 'reg') OR EXISTS (SELECT " VIRTUAL_COLUMN ") THEN"
    " (WITH RECURSIVE part(id) AS (SELECT a.atttypid UNION"
    "   SELECT unnest(ARRAY[typbasetype, typelem]"
    "    || ARRAY(SELECT atttypid FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0)"
    "    || ARRAY(SELECT rngsubtype FROM pg_range r WHERE typtype IN ('r', 'm')"
    "             AND id::text IN (rngtypid::text, to_jsonb(r)->>'rngmultitypid')))"
    "   FROM part, LATERAL (SELECT * FROM pg_type WHERE oid = id OFFSET 0) t),"
    "  parts AS (SELECT t.* FROM part, LATERAL (SELECT * FROM pg_type WHERE oid = id OFFSET 0) t)"
    "  SELECT jsonb_object_agg(name, note) FROM ("
    "   SELECT 'label ' || e.oid, encode(convert_to(enumlabel, current_setting('server_encoding')), 'hex')"
    "    FROM parts JOIN pg_enum e ON enumtypid = parts.oid"
    "   UNION ALL SELECT 'fields ' || oid, ARRAY(SELECT attnum FROM pg_attribute WHERE attrelid = typrelid"
    "    AND attnum > 0 AND NOT attisdropped ORDER BY 1)::text FROM parts WHERE typtype = 'c'"
    "   UNION ALL SELECT 'currency', current_setting('lc_monetary') FROM parts WHERE oid = " MONEY
    "   UNION ALL SELECT 'money scale', " MONEY_SCALE "::text FROM parts WHERE oid = " MONEY
    "   UNION ALL SELECT 'expression', hashtextextended(adbin::text, 0)::text " VIRTUAL_COLUMN
    /* Temporary objects and Weir's own come and go all the time. */
    "   UNION ALL SELECT 'name ' || id, sum(hashtext(name))::text FROM (" NAMED_OBJECTS ") named (id, name)"
    "    WHERE name !~ '^pg_(temp|toast)|(^|[.])_?_weir_' GROUP BY id"
    "   UNION ALL SELECT 'delimiter', typdelim::text FROM parts WHERE oid = a.atttypid AND typdelim <> ','"
    "   UNION ALL SELECT 'only labels', '' FROM parts"
    "    HAVING bool_or(typtype = 'e') AND NOT bool_or(typtype IN ('c', 'r', 'm'))"
    "  ) notes (name, note)) END";

/* The digits that a decimal or a time keeps after its point. */
static int scale_of(const Column *column)
{
    enum { MOST_OF_A_DECIMAL = 16383, MOST_OF_A_TIME = 6 };
    if (column->type == TYPE_DECIMAL)
        return column->precision ? column->scale : MOST_OF_A_DECIMAL;
    const char *size = strchr(column->pg_type, '(');
    return size ? (int)g_ascii_strtoll(size + 1, NULL, 10) : MOST_OF_A_TIME;
}

/* Columns of one Type can be of several built-in types, which round, pad or write a value differently. */
static void note_variant(json_t *notes, const Column *column)
{
    Type type = column->type;
    if (type == TYPE_DECIMAL || type == TYPE_TIME || type == TYPE_TIMESTAMP || type == TYPE_INSTANT)
        json_object_set_new(notes, "scale", json_integer(scale_of(column)));
    else if (type == TYPE_JSON || type == TYPE_OTHER)
        json_object_set_new(notes, "type", json_string(column->pg_type));
    else if (type == TYPE_TEXT)
        json_object_set_new(
            notes, "padding",
            json_string(g_str_has_prefix(pg_type_of(column), "character(") ? column->pg_type : ""));
}

void postgres_note_type(Entity *entity, const Column *column, const json_t *notes)
{
    g_autoptr(json_t) all = json_is_object(notes) ? json_deep_copy(notes) : json_object();
    note_variant(all, column);
    /* An amount has no symbol, so of its currency only the scale counts. */
    if (column->type != TYPE_TEXT && !g_str_has_prefix(pg_type_of(column), "text"))
        json_object_del(all, "currency");
    if (json_object_size(all) == 0)
        return;
    if (!entity->type_notes)
        entity->type_notes = json_object();
    json_object_set(entity->type_notes, column->name, all);
}

Column postgres_column(const char *name, const char *pg_type)
{
    Column column = {
        .name = (char *)name,
        .type = pg_type ? pg_type_classify(pg_type) : TYPE_TEXT,
        .pg_type = (char *)pg_type,
        .nullable = TRUE,
    };
    pg_type_set_digits(&column);
    return column;
}

/* The server drops a cast to the type that a column already has, so indexes still apply. concat() writes a
 * value as the log does, whatever casts its type has. */
char *postgres_column_sql(const Column *column)
{
    if (column->pg_type)
        return sql_format("t.%I::%s", column->name, column->pg_type);
    return sql_format("(CASE WHEN t.%I IS DISTINCT FROM NULL THEN concat(t.%I) END)", column->name,
                      column->name);
}

void postgres_append_columns(GString *sql, const GPtrArray *columns)
{
    FOR_EACH(const Column, column, columns) {
        g_autofree char *value = postgres_column_sql(column);
        sql_append(sql, "%s%s", column_index ? ", " : "", value);
    }
}

gboolean postgres_check_columns(const Entity *entity, const Schema *columns, GError **error)
{
    FOR_EACH(Column, column, columns->columns) {
        const Column *now = schema_find(entity->columns, column->name);
        if (!now || !g_str_equal(pg_type_of(now), pg_type_of(column)))
            return fail_as(error, ERROR_TRANSIENT, "column \"%s\" changed as the read began", column->name);
    }
    return TRUE;
}
