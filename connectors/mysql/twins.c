#include "connectors/mysql/twins.h"

#include "connectors/mysql/statement.h"
#include "connectors/mysql/types.h"
#include "core/strv.h"

/* Those that have several spellings of one character. */
static const char *const AMBIGUOUS_CHARSETS[] = {"armscii8", "cp932", "eucjpms", "sjis", "ujis", NULL};

/* SQL about the key of a row. */
typedef struct {
    GString *as_read, *as_stored; /* its parts in hex, with commas between */
    GString *is_unusual;          /* some part is not in its usual spelling; empty if none can be */
    GString *is_near;             /* the row `o` may be it in the usual spelling, as an index finds that */
} KeySql;

static void key_sql_clear(KeySql *key)
{
    g_string_free(key->as_read, TRUE);
    g_string_free(key->as_stored, TRUE);
    g_string_free(key->is_unusual, TRUE);
    g_string_free(key->is_near, TRUE);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(KeySql, key_sql_clear)

static GString *or_next(GString *conditions)
{
    return conditions->len ? g_string_append(conditions, " OR ") : conditions;
}

/* A label that repeats an earlier one is unusual. So is an enum's invalid value where '' is a label, and the
 * member '' of a set. */
static void append_unusual_labels(GString *sql, const char *column, GStrv labels, gboolean is_set)
{
    for (guint place = 0; labels[place]; place++) {
        guint first = 0;
        while (!g_str_equal(labels[first], labels[place]))
            first++;
        gboolean is_blank = !*labels[place];
        if (is_set && (first < place || is_blank))
            g_string_append_printf(or_next(sql), "%s >> %u & 1", column, place);
        else if (first < place || is_blank)
            g_string_append_printf(or_next(sql), "%s + 0 = %u", column, first < place ? place + 1 : 0);
    }
}

static void add_part(KeySql *key, const char *row, const char *name, const json_t *declared)
{
    const char *type = json_text(declared, "type"), *charset = json_text(declared, "charset");
    g_autoptr(GString) quoted = g_string_new(NULL), usual = g_string_new(NULL);
    maria_append_name(quoted, name);
    g_autofree char *column = g_strconcat(row, quoted->str, NULL);
    g_auto(GStrv) labels = maria_labels(type);
    if (labels) {
        append_unusual_labels(key->is_unusual, column, labels, g_str_has_prefix(type, "set"));
        g_string_printf(usual, "CONCAT(%s)", column);
    } else if (charset && g_strv_contains(AMBIGUOUS_CHARSETS, charset)) {
        g_string_printf(usual, "CONVERT(CONVERT(%s USING utf8mb4) USING %s) COLLATE ", column, charset);
        maria_append_name(usual, json_text(declared, "collation"));
        g_string_append_printf(or_next(key->is_unusual), "HEX(%s) <> HEX(%s)", column, usual->str);
    } else {
        g_string_assign(usual, column);
    }
    g_string_append_printf(key->is_near, " AND o.%s = %s", quoted->str, usual->str);
    g_string_append_printf(key->as_read, ", HEX(CONVERT(%s USING %s))", column,
                           charset ? "utf8mb4" : "binary");
    g_string_append_printf(key->as_stored, labels ? ", HEX(%s + 0)" : ", HEX(CAST(%s AS BINARY))", column);
}

/* `row` goes before each column's name. */
static KeySql key_sql(const MariaTable *table, const char *row)
{
    KeySql key = {g_string_new("CONCAT_WS(','"), g_string_new("CONCAT_WS(','"), g_string_new(NULL),
                  g_string_new("TRUE")};
    FOR_EACH_STRING(name, table->entity->key)
        add_part(&key, row, name, json_object_get(table->declared, name));
    g_string_append_c(key.as_read, ')');
    g_string_append_c(key.as_stored, ')');
    return key;
}

/* The rows with an unusual key, those that read the same together. `beaten` is 1 where a usual key does. */
static json_t *list_unusual(Maria *db, const MariaTable *table, GError **error)
{
    g_auto(KeySql) own = key_sql(table, "t."), other = key_sql(table, "o.");
    g_autoptr(GString) name = g_string_new(NULL);
    maria_append_table(name, table->entity);
    g_autofree char *sql =
        g_strdup_printf("SELECT %s AS as_read, %s AS as_stored,"
                        " EXISTS (SELECT 1 FROM %s o WHERE %s AND %s = %s AND NOT (%s)) AS beaten"
                        " FROM %s t WHERE %s ORDER BY 1, 2",
                        own.as_read->str, own.as_stored->str, name->str, own.is_near->str, other.as_read->str,
                        own.as_read->str, other.is_unusual->str, name->str, own.is_unusual->str);
    return maria_query(db, sql, NULL, error);
}

gboolean maria_find_twins(Maria *db, const MariaTable *table, char **condition, GError **error)
{
    g_auto(KeySql) key = key_sql(table, "");
    *condition = NULL;
    if (key.is_unusual->len == 0)
        return TRUE;
    g_autoptr(json_t) rows = list_unusual(db, table, error);
    g_autoptr(GString) twins = g_string_new(NULL);
    const char *previous = NULL;
    FOR_EACH_JSON(row, rows) {
        const char *as_read = json_text(row, "as_read");
        if (g_strcmp0(json_text(row, "beaten"), "1") == 0 || g_strcmp0(as_read, previous) == 0) {
            g_autofree char *digits = g_strdup(json_text(row, "as_stored"));
            g_string_append_printf(list_next(twins), "'%s'", g_strcanon(digits, "0123456789ABCDEF,", '0'));
        }
        previous = as_read;
    }
    if (twins->len)
        *condition = g_strdup_printf("%s IN (%s)", key.as_stored->str, twins->str);
    return rows != NULL;
}
