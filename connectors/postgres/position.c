#include "connectors/postgres/position.h"

#include "connectors/postgres/columns.h"
#include "core/pg/literal.h"

GPtrArray *postgres_order_of(const ReadRequest *request)
{
    if (!request->key_is_unique || !request->key)
        return NULL;
    g_autoptr(GPtrArray) order = g_ptr_array_new();
    FOR_EACH_STRING(name, request->key) {
        const Column *column = schema_find(request->columns, name);
        if (!column)
            return NULL;
        g_ptr_array_add(order, (gpointer)column);
    }
    return g_steal_pointer(&order);
}

/* Keeps the cells as they came, so that no row pays for a second form of its key. */
json_t *postgres_position_after(const Batch *batch, const GPtrArray *order, json_t *watermark, gint64 file)
{
    /* The key of a row that could not be read may be no valid value. */
    if (batch_fault(batch, batch->rows - 1))
        return NULL;
    json_t *key = json_array();
    FOR_EACH(const Column, column, order) {
        Cell cell = batch_row(batch, batch->rows - 1)[schema_index(batch->schema, column->name)];
        g_autofree char *value =
            g_base64_encode((const guchar *)batch_value(batch, cell), MAX(cell.length, 0));
        gboolean binary = batch->encoding == ENCODING_PG_BINARY || column->type == TYPE_BYTES;
        json_array_append_new(key, json_pack("{ss ss ss sb}", "column", column->name, "type",
                                             type_name(column->type), "value", value, "binary", binary));
    }
    return json_pack("{so sO* sI}", "key", key, "watermark", watermark, "file", (json_int_t)file);
}

gboolean postgres_position_fits(const json_t *position, const GPtrArray *order)
{
    const json_t *key = json_object_get(position, "key");
    if (!order || json_array_size(key) != order->len)
        return FALSE;
    FOR_EACH(const Column, column, order) {
        const json_t *part = json_array_get(key, column_index);
        if (g_strcmp0(json_text(part, "column"), column->name) != 0 || !json_text(part, "value") ||
            g_strcmp0(json_text(part, "type"), type_name(column->type)) != 0)
            return FALSE;
    }
    return TRUE;
}

static gboolean append_literal(GString *sql, Pg *pg, const json_t *part, const Column *column, GError **error)
{
    gsize length;
    g_autofree guchar *value = g_base64_decode(json_text(part, "value"), &length);
    g_autofree char *literal =
        pg_literal(pg, column, (const char *)value, length, json_flag(part, "binary"), error);
    return literal && g_string_append(sql, literal);
}

char *postgres_after_position(Pg *pg, const json_t *position, const GPtrArray *order, GError **error)
{
    g_autoptr(GString) sql = g_string_new("(");
    postgres_append_columns(sql, order);
    g_string_append(sql, ") > (");
    FOR_EACH(const Column, column, order) {
        g_string_append(sql, column_index ? ", " : "");
        if (!append_literal(sql, pg, json_array_get(json_object_get(position, "key"), column_index), column,
                            error))
            return NULL;
    }
    return g_strconcat(sql->str, ")", NULL);
}
