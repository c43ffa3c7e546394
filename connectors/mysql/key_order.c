#include "connectors/mysql/key_order.h"

#include "connectors/mysql/catalog.h"
#include "core/error.h"

/* These sort by their number, yet compare with a string by their label. */
static gboolean sorts_by_number(const MariaKeyPart *part)
{
    return g_str_has_prefix(part->declared_type, "enum(") || g_str_has_prefix(part->declared_type, "set(");
}

void key_order_append_columns(GString *sql, const GPtrArray *parts)
{
    FOR_EACH(const MariaKeyPart, part, parts) {
        g_string_append(sql, ", ");
        if (sorts_by_number(part) || g_str_has_prefix(part->declared_type, "bit"))
            maria_append_cast(sql, part->name, "UNSIGNED");
        else if (part->collation) /* not every character survives the way to UTF-8 and back */
            maria_append_cast(sql, part->name, "BINARY");
        else
            maria_append_name(sql, part->name);
    }
}

void key_order_append_clause(GString *sql, const GPtrArray *parts)
{
    FOR_EACH(const MariaKeyPart, part, parts) {
        g_string_append(sql, part_index ? ", " : " ORDER BY ");
        maria_append_name(sql, part->name);
        g_string_append(sql, part->descending ? " DESC" : "");
    }
}

/* A position means nothing under another order. */
static char *order_digest(const GPtrArray *parts)
{
    g_autoptr(GString) order = g_string_new(NULL);
    key_order_append_clause(order, parts);
    FOR_EACH(const MariaKeyPart, part, parts)
        g_string_append_printf(order, " %s %s", part->declared_type, part->collation ? part->collation : "");
    return g_compute_checksum_for_string(G_CHECKSUM_SHA256, order->str, -1);
}

json_t *key_order_position(const GPtrArray *parts, const GPtrArray *values)
{
    json_t *after = json_array();
    FOR_EACH(const GString, value, values) {
        g_autofree char *encoded = g_base64_encode((const guchar *)value->str, value->len);
        json_array_append_new(after, json_string(encoded));
    }
    g_autofree char *order = order_digest(parts);
    return json_pack("{ss so}", "order", order, "after", after);
}

static void append_comparison(GString *sql, GArray *parameters, const MariaKeyPart *part, Type type,
                              const char *comparison, const json_t *encoded)
{
    if (sorts_by_number(part)) {
        maria_append_cast(sql, part->name, "UNSIGNED");
        g_string_append_printf(sql, " %s ?", comparison);
        type = TYPE_DECIMAL;
    } else if (part->collation) {
        maria_append_name(sql, part->name);
        g_string_append_printf(sql, " %s CONVERT(? USING ", comparison);
        maria_append_name(sql, part->charset);
        g_string_append(sql, ") COLLATE ");
        maria_append_name(sql, part->collation);
        type = TYPE_BYTES;
    } else {
        maria_append_name(sql, part->name);
        g_string_append_printf(sql, " %s ?", comparison);
    }
    gsize length;
    g_autofree guchar *value = g_base64_decode(json_string_value(encoded), &length);
    maria_parameters_add(parameters, type, (const char *)value, (gssize)length);
}

/* `a > ? OR a = ? AND (b > ?)`: the server would scan the whole index for `(a, b) > (?, ?)`. */
gboolean key_order_append_after(GString *sql, GArray *parameters, const GPtrArray *parts,
                                const Schema *columns, const json_t *position, GError **error)
{
    g_autofree char *order = order_digest(parts);
    if (g_strcmp0(json_text(position, "order"), order) != 0)
        return fail_as(
            error, ERROR_INVALID,
            "the table's key changed while it was being read; start again with `weir sync backfill`");
    FOR_EACH(const MariaKeyPart, part, parts) {
        const json_t *value = json_array_get(json_object_get(position, "after"), part_index);
        Type type = schema_find(columns, part->name)->type;
        g_string_append_c(sql, '(');
        append_comparison(sql, parameters, part, type, part->descending ? "<" : ">", value);
        if (part_index + 1 < parts->len) {
            g_string_append(sql, " OR ");
            append_comparison(sql, parameters, part, type, "=", value);
            g_string_append(sql, " AND ");
        }
    }
    for (guint i = 0; i < parts->len; i++)
        g_string_append_c(sql, ')');
    return TRUE;
}
