#include "adapters/clickhouse/types.h"

enum { MOST_DIGITS = 76 };

static const char *const NAMES[TYPE_OTHER + 1] = {
    [TYPE_BOOL] = "Bool",       [TYPE_INT16] = "Int16",
    [TYPE_INT32] = "Int32",     [TYPE_INT64] = "Int64",
    [TYPE_FLOAT32] = "Float32", [TYPE_FLOAT64] = "Float64",
    [TYPE_TEXT] = "String",     [TYPE_DATE] = "Date32",
    [TYPE_UUID] = "UUID",       [TYPE_INSTANT] = "DateTime64(6, 'UTC')",
};

static ChType decimal(gint64 precision, gint64 scale)
{
    gboolean fits = scale >= 0 && scale <= precision && precision > 0 && precision <= MOST_DIGITS;
    return fits ? (ChType){TYPE_DECIMAL, (int)precision, (int)scale, FALSE} : (ChType){.kind = TYPE_TEXT};
}

/* "Decimal(12, 2)". */
static ChType decimal_named(const char *name)
{
    const char *open = strchr(name, '('), *comma = open ? strchr(open, ',') : NULL;
    return decimal(open ? g_ascii_strtoll(open + 1, NULL, 10) : 0,
                   comma ? g_ascii_strtoll(comma + 1, NULL, 10) : 0);
}

gboolean ch_is_unsized(const Column *column)
{
    return column->type == TYPE_DECIMAL && column->precision == 0;
}

ChType ch_type_of(const Column *column)
{
    if (column->type == TYPE_DECIMAL)
        return ch_is_unsized(column) ? decimal(38, 9) : decimal(column->precision, column->scale);
    Type kind = column->type == TYPE_TIMESTAMP ? TYPE_INSTANT : column->type;
    return (ChType){.kind = NAMES[kind] ? kind : TYPE_TEXT};
}

gboolean ch_type_parse(const char *name, ChType *type)
{
    gboolean nullable = g_str_has_prefix(name, "Nullable(");
    g_autofree char *inner =
        nullable ? g_strndup(strchr(name, '(') + 1, strlen(name) - strlen("Nullable()")) : g_strdup(name);
    gboolean known = g_str_has_prefix(inner, "Decimal(");
    *type = decimal_named(inner);
    for (Type kind = 0; !known && kind <= TYPE_OTHER; kind++) {
        known = g_strcmp0(NAMES[kind], inner) == 0;
        *type = (ChType){.kind = kind};
    }
    type->nullable = nullable;
    return known;
}

char *ch_type_name(ChType type)
{
    g_autofree char *name = type.kind == TYPE_DECIMAL
                                ? g_strdup_printf("Decimal(%d, %d)", type.precision, type.scale)
                                : g_strdup(NAMES[type.kind]);
    return g_strdup_printf(type.nullable ? "Nullable(%s)" : "%s", name);
}

static int whole_digits(ChType type)
{
    static const int DIGITS[TYPE_OTHER + 1] = {
        [TYPE_INT16] = 5,
        [TYPE_INT32] = 10,
        [TYPE_INT64] = 19,
        [TYPE_FLOAT32] = MOST_DIGITS + 1,
        [TYPE_FLOAT64] = MOST_DIGITS + 1,
    };
    return type.kind == TYPE_DECIMAL ? type.precision - type.scale : DIGITS[type.kind];
}

ChType ch_type_widen(ChType stored, ChType incoming)
{
    ChType wide = {.kind = type_widen(stored.kind, incoming.kind)};
    int scale = MAX(stored.scale, incoming.scale);
    if (wide.kind == TYPE_DECIMAL)
        wide = decimal(MAX(whole_digits(stored), whole_digits(incoming)) + scale, scale);
    wide.nullable = stored.nullable || incoming.nullable;
    return wide;
}
