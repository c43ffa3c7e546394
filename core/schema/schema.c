#include "core/schema/schema.h"

#include "core/pg/types.h"

#include "core/strv.h"

static const char *const TYPE_NAMES[] = {
    [TYPE_BOOL] = "boolean",    [TYPE_INT16] = "int16",     [TYPE_INT32] = "int32",
    [TYPE_INT64] = "integer",   [TYPE_FLOAT32] = "float32", [TYPE_FLOAT64] = "float",
    [TYPE_DECIMAL] = "decimal", [TYPE_TEXT] = "text",       [TYPE_BYTES] = "bytes",
    [TYPE_DATE] = "date",       [TYPE_TIME] = "time",       [TYPE_TIMESTAMP] = "timestamp",
    [TYPE_INSTANT] = "instant", [TYPE_UUID] = "uuid",       [TYPE_JSON] = "json",
    [TYPE_OTHER] = "other",
};

static void column_free(gpointer data)
{
    Column *column = data;
    g_free(column->name);
    g_free(column->pg_type);
    g_free(column);
}

Schema *schema_new(void)
{
    Schema *schema = g_atomic_rc_box_new0(Schema);
    schema->columns = g_ptr_array_new_with_free_func(column_free);
    schema->index = json_object();
    return schema;
}

Schema *schema_copy(const Schema *schema)
{
    return schema_select(schema, &(ColumnSelection){0});
}

void schema_replace(Schema **held, Schema *schema)
{
    Schema *former = *held;
    *held = schema ? schema_ref(schema) : NULL;
    g_clear_pointer(&former, schema_unref);
}

Schema *schema_ref(Schema *schema)
{
    return g_atomic_rc_box_acquire(schema);
}

static void schema_clear(gpointer data)
{
    Schema *schema = data;
    g_ptr_array_unref(schema->columns);
    json_decref(schema->index);
}

void schema_unref(Schema *schema)
{
    g_atomic_rc_box_release_full(schema, schema_clear);
}

Column *schema_put(Schema *schema, const Column *column)
{
    Column *copy = g_memdup2(column, sizeof *column);
    copy->name = g_strdup(column->name);
    copy->pg_type = column->precision && !column->pg_type
                        ? g_strdup_printf("numeric(%d,%d)", column->precision, column->scale)
                        : g_strdup(column->pg_type);
    int index = schema_index(schema, copy->name);
    if (index >= 0) {
        column_free(schema->columns->pdata[index]);
        schema->columns->pdata[index] = copy;
    } else {
        json_object_set_new_nocheck(schema->index, copy->name, json_integer(schema_width(schema)));
        g_ptr_array_add(schema->columns, copy);
    }
    return copy;
}

int schema_index(const Schema *schema, const char *name)
{
    json_t *index = name ? json_object_get(schema->index, name) : NULL;
    return index ? (int)json_integer_value(index) : -1;
}

const Column *schema_find(const Schema *schema, const char *name)
{
    int index = schema_index(schema, name);
    return index < 0 ? NULL : schema_column(schema, index);
}

GArray *schema_indexes(const Schema *schema, GStrv names)
{
    GArray *indexes = g_array_new(FALSE, FALSE, sizeof(guint));
    FOR_EACH_STRING(name, names) {
        guint index = schema_index(schema, name);
        g_array_append_val(indexes, index);
    }
    return indexes;
}

gboolean schema_equal(const Schema *a, const Schema *b)
{
    FOR_EACH(const Column, column, a->columns) {
        const Column *other = each_pointer(b->columns, column_index);
        if (!other || !g_str_equal(column->name, other->name) || column->type != other->type ||
            g_strcmp0(column->pg_type, other->pg_type) != 0)
            return FALSE;
    }
    return schema_width(a) == schema_width(b);
}

json_t *schema_to_json(const Schema *schema)
{
    json_t *columns = json_array();
    FOR_EACH(Column, column, schema->columns)
        json_array_append_new(columns, json_pack("{so ss ss* sb sb}", "name", json_from_text(column->name),
                                                 "type", type_name(column->type), "pgType", column->pg_type,
                                                 "nullable", column->nullable, "indexed", column->indexed));
    return columns;
}

Schema *schema_from_json(const json_t *columns)
{
    Schema *schema = schema_new();
    FOR_EACH_JSON(item, columns) {
        Column column = {
            .name = (char *)json_text(item, "name"),
            .type = TYPE_TEXT,
            .pg_type = (char *)json_text(item, "pgType"),
            .nullable = json_flag(item, "nullable"),
            .indexed = json_flag(item, "indexed"),
        };
        type_from_name(json_text(item, "type"), &column.type);
        pg_type_set_digits(&column);
        schema_put(schema, &column);
    }
    return schema;
}

const char *type_name(Type type)
{
    return TYPE_NAMES[type];
}

gboolean type_from_name(const char *name, Type *type)
{
    for (guint i = 0; i < G_N_ELEMENTS(TYPE_NAMES); i++) {
        if (g_strcmp0(TYPE_NAMES[i], name) == 0) {
            *type = i;
            return TRUE;
        }
    }
    return FALSE;
}

gboolean type_is_integer(Type type)
{
    return type >= TYPE_INT16 && type <= TYPE_INT64;
}

gboolean type_is_time(Type type)
{
    return type == TYPE_DATE || type == TYPE_TIMESTAMP || type == TYPE_INSTANT;
}

static gboolean type_is_number(Type type)
{
    return type >= TYPE_INT16 && type <= TYPE_DECIMAL;
}

/* Within integers, floats and times, Type lists the narrower first. */
Type type_widen(Type a, Type b)
{
    gboolean both_integers = type_is_integer(a) && type_is_integer(b);
    gboolean both_floats = MIN(a, b) == TYPE_FLOAT32 && MAX(a, b) == TYPE_FLOAT64;
    gboolean both_times = type_is_time(a) && type_is_time(b);
    if (a == b || both_integers || both_floats || both_times)
        return MAX(a, b);
    return type_is_number(a) && type_is_number(b) ? TYPE_DECIMAL : TYPE_TEXT;
}

gboolean selection_includes(const ColumnSelection *selection, const char *name)
{
    return (!selection->only || strv_has(selection->only, name)) && !strv_has(selection->except, name);
}

Schema *schema_select(const Schema *schema, const ColumnSelection *selection)
{
    Schema *selected = schema_new();
    FOR_EACH(Column, column, schema->columns)
        if (selection_includes(selection, column->name))
            schema_put(selected, column);
    return selected;
}
