#include "core/schema/coerce.h"

#include <math.h>
#include <string.h>

#include "core/instant.h"
#include "core/slicer.h"

typedef struct {
    guint column;
    Type from, to;
    gboolean converts, to_day, to_iso;
    const char *transformer;
    char *null_value;
} Rule;

struct Coercions {
    GArray *rules;
    Schema *schema;
    Slicer *slicer;
    GString *value;
};

static gboolean find_target(const char *name, Type from, Type *to)
{
    static const struct {
        const char *name;
        Type type;
    } targets[] = {
        {"string", TYPE_TEXT},       {"integer", TYPE_INT64},  {"number", TYPE_DECIMAL},
        {"float", TYPE_FLOAT64},     {"double", TYPE_FLOAT64}, {"boolean", TYPE_BOOL},
        {"date", TYPE_DATE},         {"json", TYPE_JSON},      {"datetime", TYPE_INSTANT},
        {"timestamp", TYPE_INSTANT},
    };
    for (guint i = 0; i < G_N_ELEMENTS(targets); i++) {
        if (g_str_equal(targets[i].name, name)) {
            *to = targets[i].type == TYPE_INSTANT && from == TYPE_TIMESTAMP ? from : targets[i].type;
            return TRUE;
        }
    }
    return FALSE;
}

static Rule make_rule(const json_t *given, guint index, const Column *column)
{
    Rule rule = {.column = index, .from = column->type, .to = column->type};
    rule.transformer = column->type == TYPE_TEXT ? json_text(given, "transformer") : NULL;
    rule.converts = find_target(json_text(given, "targetType"), rule.from, &rule.to);
    if (!rule.converts && g_strcmp0(rule.transformer, "json_parse") == 0)
        rule.to = TYPE_JSON;
    rule.to_day = (type_is_time(rule.from) || type_is_time(rule.to)) &&
                  (rule.to == TYPE_DATE || g_strcmp0(json_text(given, "format"), "YYYY-MM-DD") == 0);
    rule.to_iso = type_is_time(rule.from) && rule.to == TYPE_TEXT;
    json_t *null_value = json_object_get(given, "nullValue");
    rule.null_value = json_is_string(null_value) && rule.to != TYPE_JSON
                          ? g_strdup(json_string_value(null_value))
                          : json_to_text(null_value);
    return rule;
}

Coercions *coercions_new(const json_t *rules, const Schema *columns)
{
    Coercions *coercions = g_new0(Coercions, 1);
    *coercions = (Coercions){g_array_new(FALSE, FALSE, sizeof(Rule)), schema_copy(columns), slicer_new(),
                             g_string_new(NULL)};
    FOR_EACH_JSON(given, rules) {
        int index = schema_index(columns, json_text(given, "column"));
        if (index < 0)
            continue;
        Column column = *schema_column(columns, index);
        Rule rule = make_rule(given, index, &column);
        g_array_append_val(coercions->rules, rule);
        if (rule.converts || rule.to != rule.from || rule.transformer) {
            column.pg_type = NULL;
            column.precision = column.scale = 0;
        }
        column.type = rule.to;
        schema_put(coercions->schema, &column);
    }
    return coercions;
}

void coercions_free(Coercions *coercions)
{
    for (guint i = 0; i < coercions->rules->len; i++)
        g_free(g_array_index(coercions->rules, Rule, i).null_value);
    g_array_unref(coercions->rules);
    schema_unref(coercions->schema);
    slicer_free(coercions->slicer);
    g_string_free(coercions->value, TRUE);
    g_free(coercions);
}

Schema *coercions_schema(const Coercions *coercions)
{
    return coercions->schema;
}

/* Takes `text`; NULL leaves the value. */
static void replace(GString *value, char *text)
{
    if (text)
        g_string_assign(value, text);
    g_free(text);
}

static char *quoted(const GString *value)
{
    g_autoptr(json_t) string = json_stringn(value->str, value->len);
    return json_to_text(string);
}

static void transform(const char *transformer, GString *value)
{
    if (!transformer || !g_utf8_validate_len(value->str, value->len, NULL))
        return;
    if (g_str_equal(transformer, "lowercase"))
        replace(value, g_utf8_strdown(value->str, -1));
    else if (g_str_equal(transformer, "uppercase"))
        replace(value, g_utf8_strup(value->str, -1));
    else if (g_str_equal(transformer, "trim"))
        replace(value, g_strstrip(g_strdup(value->str)));
    else if (g_str_equal(transformer, "json_stringify"))
        replace(value, quoted(value));
}

static gboolean is_true(const Rule *rule, const char *text)
{
    if (rule->from != TYPE_TEXT && rule->from != TYPE_BOOL)
        return g_ascii_strtod(text, NULL) != 0;
    g_autofree char *lower = g_ascii_strdown(text, -1);
    return g_strv_contains(
        (const char *[]){"true", "1", "yes", "on", rule->from == TYPE_BOOL ? "t" : NULL, NULL}, lower);
}

static void keep_leading_digits(GString *value)
{
    gsize sign = strspn(value->str, " +-"), digits = strspn(value->str + sign, G_CSET_DIGITS);
    if (digits > 0)
        g_string_truncate(value, sign + digits);
}

static void convert_time(const Rule *rule, GString *value)
{
    gint64 time;
    if (type_is_integer(rule->from) && g_ascii_string_to_signed(value->str, 10, -1e12, 1e15, &time, NULL))
        replace(value, instant_format(time * (time > 1000000000000 ? 1000 : G_USEC_PER_SEC)));
    else if (rule->to_iso && rule->from != TYPE_DATE && instant_parse(value->str, value->len, &time))
        replace(value, instant_format(time));
    if (rule->to_day && instant_parse(value->str, value->len, &time))
        g_string_truncate(value, strlen("2027-01-02"));
}

static void convert_truth(const Rule *rule, GString *value)
{
    gboolean truth = is_true(rule, value->str);
    if (rule->to == TYPE_BOOL || rule->to == TYPE_TEXT || rule->to == TYPE_JSON)
        g_string_assign(value, truth ? "true" : "false");
    else
        g_string_assign(value, truth ? "1" : "0");
}

static void convert_to_integer(const Rule *rule, GString *value)
{
    if (rule->from == TYPE_FLOAT32 || rule->from == TYPE_FLOAT64)
        replace(value, g_strdup_printf("%.0f", trunc(g_ascii_strtod(value->str, NULL))));
    else
        keep_leading_digits(value);
}

static void convert(const Coercions *coercions, const Rule *rule, GString *value)
{
    if (rule->to == TYPE_BOOL || rule->from == TYPE_BOOL)
        convert_truth(rule, value);
    else if (rule->converts && rule->to == TYPE_INT64)
        convert_to_integer(rule, value);
    else if (rule->to == TYPE_JSON && !slicer_read(coercions->slicer, value->str, value->len, NULL))
        replace(value, quoted(value));
    else if (type_is_time(rule->to) || rule->to_iso)
        convert_time(rule, value);
}

void coercions_apply(Coercions *coercions, Batch *batch)
{
    GString *value = coercions->value;
    for (guint i = 0; i < coercions->rules->len; i++) {
        const Rule *rule = &g_array_index(coercions->rules, Rule, i);
        gboolean changes = rule->transformer || rule->to != rule->from || rule->to_day;
        for (guint row = 0; row < batch->rows; row++) {
            Cell *cell = (Cell *)batch_row(batch, row) + rule->column;
            if (cell->length == CELL_NULL && rule->null_value) {
                *cell = batch_store(batch, rule->null_value, strlen(rule->null_value));
            } else if (cell->length >= 0 && changes) {
                g_string_append_len(g_string_truncate(value, 0), batch_value(batch, *cell), cell->length);
                transform(rule->transformer, value);
                convert(coercions, rule, value);
                *cell = batch_store(batch, value->str, value->len);
            }
        }
    }
    schema_unref(batch->schema);
    batch->schema = schema_ref(coercions->schema);
}
