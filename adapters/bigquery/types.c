/* Which BigQuery type holds which values. */
#include "adapters/bigquery/writer.h"

enum { BIGNUMERIC_DIGITS = 38 }; /* on each side of the point */

static const char *type_for(Type type)
{
    /* BigQuery's JSON would round long numbers and cannot be compared, so JSON stays text. */
    static const char *const NAMES[TYPE_OTHER + 1] = {
        [TYPE_BOOL] = "BOOL",          [TYPE_INT16] = "INT64",        [TYPE_INT32] = "INT64",
        [TYPE_INT64] = "INT64",        [TYPE_FLOAT32] = "FLOAT64",    [TYPE_FLOAT64] = "FLOAT64",
        [TYPE_DECIMAL] = "BIGNUMERIC", [TYPE_BYTES] = "BYTES",        [TYPE_DATE] = "DATE",
        [TYPE_TIME] = "TIME",          [TYPE_TIMESTAMP] = "DATETIME", [TYPE_INSTANT] = "TIMESTAMP",
    };
    return NAMES[type] ? NAMES[type] : "STRING";
}

gboolean bq_is_opaque(const char *type)
{
    return g_strv_contains((const char *[]){"JSON", "STRUCT", "ARRAY", "GEOGRAPHY", NULL}, type);
}

static gboolean is_float(Type type)
{
    return type == TYPE_FLOAT32 || type == TYPE_FLOAT64;
}

Type bq_widen(const char *held, const Column *column)
{
    gboolean outgrows = MAX(column->scale, column->precision - column->scale) > BIGNUMERIC_DIGITS;
    Type wanted = outgrows ? TYPE_TEXT : column->type, before;
    if (!held || !type_from_name(held, &before))
        return wanted;
    Type both = type_widen(before, wanted);
    return both == TYPE_DECIMAL && (is_float(before) || is_float(wanted)) ? TYPE_TEXT : both;
}

json_t *bq_live_types(const json_t *resource)
{
    g_autoptr(json_t) standard = json_pack("{ss ss ss ss}", "INTEGER", "INT64", "FLOAT", "FLOAT64", "BOOLEAN",
                                           "BOOL", "RECORD", "STRUCT");
    json_t *types = json_object();
    FOR_EACH_JSON(field, json_object_get(json_object_get(resource, "schema"), "fields")) {
        const char *type = json_text(field, "type");
        if (g_strcmp0(json_text(field, "mode"), "REPEATED") == 0)
            type = "ARRAY";
        if (type)
            json_object_set_new(types, json_text(field, "name"),
                                json_string(json_text(standard, type) ? json_text(standard, type) : type));
    }
    return types;
}

json_t *bq_expected_types(const json_t *types)
{
    json_t *expected = json_object(), *held;
    const char *name;
    json_object_foreach((json_t *)types, name, held) {
        Type type;
        if (json_is_string(held) && type_from_name(json_string_value(held), &type))
            json_object_set_new(expected, name, json_string(type_for(type)));
    }
    return expected;
}
