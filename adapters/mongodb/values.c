#include "adapters/mongodb/values.h"

#include <math.h>

#include "core/schema/exact.h"

enum { DEEPEST = 90 /* of MongoDB's 100 levels, as commands and pipelines add some */ };

void encoder_init(Encoder *encoder)
{
    *encoder = (Encoder){slicer_new(), g_string_new(NULL), g_string_new(NULL)};
}

void encoder_clear(Encoder *encoder)
{
    slicer_free(encoder->slicer);
    g_string_free(encoder->text, TRUE);
    g_string_free(encoder->name, TRUE);
}

/* Only the one spelling that printing the number gives back. */
static gboolean read_integer(const char *text, gsize length, gint64 *number)
{
    return exact_integer(text, length, number) && (length == 1 || text[*text == '-'] != '0');
}

/* libbson reads up to a NUL, whatever length it is given. */
static const char *terminated(Encoder *encoder, const char *text, gsize length)
{
    return g_string_append_len(g_string_truncate(encoder->text, 0), text, (gssize)length)->str;
}

static gsize significant_digits(const char *text)
{
    text += strspn(text, "+-0.");
    gsize length = strspn(text, "0123456789.");
    return length - (memchr(text, '.', length) != NULL);
}

/* A number that Decimal128 would round is kept as its digits. */
static void append_decimal(Encoder *encoder, bson_t *into, const char *name, const char *text, gsize length)
{
    const char *whole = terminated(encoder, text, length), *exponent = strpbrk(whole, "eE");
    bson_decimal128_t number;
    if (length < 1000 && significant_digits(whole) <= 34 && (!exponent || strlen(exponent) <= 5) &&
        bson_decimal128_from_string(whole, &number))
        bson_append_decimal128(into, name, -1, &number);
    else
        bson_append_utf8(into, name, -1, text, (int)length);
}

static const char *append_text(bson_t *into, const char *name, const char *text, gsize length)
{
    if (!g_utf8_validate_len(text, length, NULL) && !bson_utf8_validate(text, length, TRUE))
        return "is not valid UTF-8";
    bson_append_utf8(into, name, -1, text, (int)length);
    return NULL;
}

static const char *append_json(Encoder *encoder, bson_t *into, const char *name, const Slice *slice,
                               guint depth);

static const char *append_children(Encoder *encoder, bson_t *into, const Slice *parent, guint depth)
{
    guint index = 0;
    FOR_EACH_SLICE(child, parent) {
        char digits[16];
        const char *name;
        if (child->name) {
            slice_append_name(g_string_truncate(encoder->name, 0), child);
            name = encoder->name->str;
            if (!g_utf8_validate_len(name, encoder->name->len, NULL))
                return "has a JSON name that holds a NUL or is not UTF-8";
        } else {
            bson_uint32_to_string(index++, &name, digits, sizeof digits);
        }
        const char *fault = append_json(encoder, into, name, child, depth);
        if (fault)
            return fault;
    }
    return NULL;
}

static const char *append_nested(Encoder *encoder, bson_t *into, const char *name, const Slice *slice,
                                 guint depth)
{
    if (depth > DEEPEST)
        return "is nested more than 90 levels deep";
    bson_t inner;
    gboolean array = slice->kind == SLICE_ARRAY;
    (array ? bson_append_array_begin : bson_append_document_begin)(into, name, -1, &inner);
    const char *fault = append_children(encoder, &inner, slice, depth + 1);
    (array ? bson_append_array_end : bson_append_document_end)(into, &inner);
    return fault;
}

static const char *append_json(Encoder *encoder, bson_t *into, const char *name, const Slice *slice,
                               guint depth)
{
    gint64 integer;
    switch (slice->kind) {
    case SLICE_NULL:
        bson_append_null(into, name, -1);
        return NULL;
    case SLICE_BOOL:
        bson_append_bool(into, name, -1, *slice->text == 't');
        return NULL;
    case SLICE_NUMBER:
        if (read_integer(slice->text, slice->length, &integer))
            bson_append_int64(into, name, -1, integer);
        else
            append_decimal(encoder, into, name, slice->text, slice->length);
        return NULL;
    case SLICE_STRING:
        slice_append(g_string_truncate(encoder->text, 0), slice);
        return append_text(into, name, encoder->text->str, encoder->text->len);
    default:
        return append_nested(encoder, into, name, slice, depth);
    }
}

static gboolean append_time(bson_t *into, const Field *field, const char *text, gsize length)
{
    gint64 instant;
    if (!exact_instant(text, length, &instant))
        return FALSE;
    int micros = (int)((instant % 1000 + 1000) % 1000);
    bson_append_date_time(into, field->name, field->name_length, (instant - micros) / 1000);
    return micros == 0 || bson_append_int32(into, field->micros_name, -1, micros);
}

static const char *append_value(Encoder *encoder, bson_t *into, const Field *field, const char *text,
                                gsize length)
{
    static const char unfit[] = "holds a value that is not of its type";
    gint64 integer;
    if (type_is_integer(field->type) && read_integer(text, length, &integer))
        return bson_append_int64(into, field->name, field->name_length, integer) ? NULL : unfit;
    if (field->type == TYPE_BYTES)
        return bson_append_binary(into, field->name, field->name_length, BSON_SUBTYPE_BINARY,
                                  (const guint8 *)text, length)
                   ? NULL
                   : unfit;
    if (field->type == TYPE_JSON) {
        const Slice *value = slicer_read(encoder->slicer, text, length, NULL);
        return value ? append_json(encoder, into, field->name, value, 1) : "is not JSON, or is too large";
    }
    if (field->type == TYPE_TEXT || (field->type >= TYPE_DATE && !type_is_time(field->type)))
        return append_text(into, field->name, text, length);
    gboolean flag;
    double number;
    if (field->type == TYPE_BOOL)
        return exact_bool(text, length, &flag) &&
                       bson_append_bool(into, field->name, field->name_length, flag)
                   ? NULL
                   : unfit;
    if (field->type == TYPE_FLOAT32 || field->type == TYPE_FLOAT64)
        return exact_float(text, length, &number) &&
                       bson_append_double(into, field->name, field->name_length, number)
                   ? NULL
                   : unfit;
    const char *whole = terminated(encoder, text, length);
    if (strlen(whole) != length)
        return unfit;
    if (type_is_time(field->type)) {
        /* Such as infinity, a year past 9999, or nanoseconds. */
        gboolean timelike = g_ascii_isdigit(*whole) || g_str_has_suffix(whole, "infinity");
        return append_time(into, field, whole, length) ? NULL
               : timelike                              ? append_text(into, field->name, text, length)
                                                       : unfit;
    }
    char *end;
    g_ascii_strtod(whole, &end);
    if (end == whole || *end)
        return unfit;
    append_decimal(encoder, into, field->name, text, length);
    return NULL;
}

const char *mongo_encode_cell(Encoder *encoder, bson_t *document, const Field *field, const Batch *batch,
                              Cell cell)
{
    if (cell.length >= 0)
        return append_value(encoder, document, field, batch_value(batch, cell), cell.length);
    if (cell.length == CELL_ABSENT)
        bson_append_undefined(document, field->name, field->name_length);
    else if (field->type != TYPE_JSON) /* where null is JSON's own */
        bson_append_null(document, field->name, field->name_length);
    return NULL;
}

static void append_key_part(GString *key, const Batch *batch, guint row, guint column)
{
    Cell cell = batch_row(batch, row)[column];
    const char *text = batch_value(batch, cell);
    Type type = schema_column(batch->schema, column)->type;
    gssize length = cell.length;
    if (type == TYPE_BYTES) {
        g_string_append(key, "\\x");
        for (gssize i = 0; i < length; i++)
            g_string_append_printf(key, "%02x", (guchar)text[i]);
        return;
    }
    /* 1.50 is the same key as 1.5. */
    if (type == TYPE_DECIMAL)
        length = (gssize)exact_decimal_length(text, length);
    g_string_append_len(key, text, length);
}

static void append_key_array(Encoder *encoder, const Batch *batch, guint row, const GArray *columns)
{
    GString *key = encoder->text, *part = encoder->name;
    for (guint i = 0; i < columns->len; i++) {
        append_key_part(g_string_truncate(part, 0), batch, row, g_array_index(columns, guint, i));
        g_string_append(key, i ? ",\"" : "[\"");
        for (const char *at = part->str; at < part->str + part->len; at++) {
            if ((guchar)*at < ' ' || *at == '"' || *at == '\\')
                g_string_append_printf(key, "\\u%04x", *at);
            else
                g_string_append_c(key, *at);
        }
        g_string_append_c(key, '"');
    }
    g_string_append_c(key, ']');
}

bson_value_t mongo_encode_key(Encoder *encoder, const Batch *batch, guint row, const GArray *columns)
{
    GString *key = g_string_truncate(encoder->text, 0);
    if (columns->len == 1)
        append_key_part(key, batch, row, g_array_index(columns, guint, 0));
    else
        append_key_array(encoder, batch, row, columns);
    gint64 integer;
    if (read_integer(key->str, key->len, &integer))
        return (bson_value_t){BSON_TYPE_INT64, .value.v_int64 = integer};
    return (bson_value_t){BSON_TYPE_UTF8, .value.v_utf8 = {key->str, key->len}};
}

/* NULL for a value that no cell's text gives directly. */
static char *value_text(const bson_value_t *value)
{
    char text[BSON_DECIMAL128_STRING];
    switch (value->value_type) {
    case BSON_TYPE_INT32:
        return g_strdup_printf("%d", value->value.v_int32);
    case BSON_TYPE_INT64:
        return g_strdup_printf("%" G_GINT64_FORMAT, (gint64)value->value.v_int64);
    case BSON_TYPE_DOUBLE:
        for (int digits = 15; digits <= 17; digits++) {
            g_snprintf(text, sizeof text, "%.*g", digits, value->value.v_double);
            if (g_ascii_strtod(text, NULL) == value->value.v_double)
                break;
        }
        return g_strdup(text);
    case BSON_TYPE_DECIMAL128:
        bson_decimal128_to_string(&value->value.v_decimal128, text);
        return g_strdup(text);
    case BSON_TYPE_UTF8:
        return g_strdup(value->value.v_utf8.str);
    default:
        return NULL;
    }
}

json_t *mongo_value_text(const bson_value_t *value)
{
    g_autofree char *text = value_text(value);
    return json_from_text(text ? text : "");
}

json_t *mongo_key_texts(const bson_value_t *key, guint columns)
{
    g_autofree char *text = value_text(key);
    if (!text || columns == 1)
        return text ? json_pack("[o]", json_from_text(text)) : NULL;
    g_autoptr(json_t) texts = json_parse(text, strlen(text), NULL);
    return json_array_size(texts) == columns ? g_steal_pointer(&texts) : NULL;
}

bson_value_t mongo_plain_key(bson_value_t id)
{
    double number = id.value_type == BSON_TYPE_INT32    ? id.value.v_int32
                    : id.value_type == BSON_TYPE_DOUBLE ? id.value.v_double
                                                        : NAN;
    return number == trunc(number) && fabs(number) < 0x1p63
               ? (bson_value_t){BSON_TYPE_INT64, .value.v_int64 = (gint64)number}
               : id;
}

gboolean value_is_null(const bson_value_t *value)
{
    return value->value_type == BSON_TYPE_EOD || value->value_type == BSON_TYPE_NULL;
}

static int bytes_order(const void *a, gsize a_length, const void *b, gsize b_length)
{
    int order = a_length && b_length ? memcmp(a, b, MIN(a_length, b_length)) : 0;
    return order ? order : (a_length > b_length) - (a_length < b_length);
}

gboolean values_equal(const bson_value_t *a, const bson_value_t *b)
{
    if (a->value_type != b->value_type)
        return FALSE;
    switch (a->value_type) {
    case BSON_TYPE_BOOL:
        return a->value.v_bool == b->value.v_bool;
    case BSON_TYPE_INT32:
        return a->value.v_int32 == b->value.v_int32;
    case BSON_TYPE_INT64:
    case BSON_TYPE_DOUBLE:
    case BSON_TYPE_DATE_TIME:
        return a->value.v_int64 == b->value.v_int64;
    case BSON_TYPE_OID:
        return bson_oid_equal(&a->value.v_oid, &b->value.v_oid);
    case BSON_TYPE_DECIMAL128:
        return memcmp(&a->value.v_decimal128, &b->value.v_decimal128, sizeof(bson_decimal128_t)) == 0;
    case BSON_TYPE_UTF8:
        return values_order(a, b) == 0;
    case BSON_TYPE_BINARY:
        return bytes_order(a->value.v_binary.data, a->value.v_binary.data_len, b->value.v_binary.data,
                           b->value.v_binary.data_len) == 0;
    case BSON_TYPE_DOCUMENT:
    case BSON_TYPE_ARRAY:
        return bytes_order(a->value.v_doc.data, a->value.v_doc.data_len, b->value.v_doc.data,
                           b->value.v_doc.data_len) == 0;
    default:
        return value_is_null(a);
    }
}

gboolean values_read_alike(const bson_value_t *a, const bson_value_t *b)
{
    if (a->value_type == b->value_type)
        return FALSE;
    g_autofree char *first = value_text(a);
    g_autofree char *second = value_text(b);
    return first && g_strcmp0(first, second) == 0;
}

int values_order(const bson_value_t *a, const bson_value_t *b)
{
    bson_type_t shared = a->value_type == b->value_type ? a->value_type : BSON_TYPE_EOD;
    if (shared == BSON_TYPE_UTF8)
        return bytes_order(a->value.v_utf8.str, a->value.v_utf8.len, b->value.v_utf8.str,
                           b->value.v_utf8.len);
    if (shared == BSON_TYPE_INT64 || shared == BSON_TYPE_DATE_TIME)
        return (a->value.v_int64 > b->value.v_int64) - (a->value.v_int64 < b->value.v_int64);
    g_autofree char *first = value_text(a);
    g_autofree char *second = value_text(b);
    long double difference = first && second ? strtold(first, NULL) - strtold(second, NULL) : 0;
    return (difference > 0) - (difference < 0);
}

guint mongo_key_hash(gconstpointer key)
{
    const bson_value_t *value = key;
    switch (value->value_type) {
    case BSON_TYPE_UTF8:
        return g_str_hash(value->value.v_utf8.str);
    case BSON_TYPE_OID:
        return bson_oid_hash(&value->value.v_oid);
    default:
        return value->value_type == BSON_TYPE_INT64 ? g_int64_hash(&value->value.v_int64) : 0;
    }
}

gboolean mongo_key_equal(gconstpointer a, gconstpointer b)
{
    return values_equal(a, b);
}
