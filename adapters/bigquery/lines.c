/* A row as one line of JSON. Each cell is a string that casts to its column's type exactly. */
#include <string.h>
#include <time.h>

#include "adapters/bigquery/writer.h"
#include "core/schema/exact.h"
#include "core/slicer.h"

enum { MOST_LINE_BYTES = 99 * 1000 * 1000, EXACT_FLOAT_DIGITS = 15 };

typedef struct {
    const char *bytes;
    gsize length;
    Type type; /* in the batch */
} Value;

/* FALSE when the value does not fit. */
typedef gboolean (*Put)(GString *out, Value value);

struct LineWriter {
    const BqWriter *writer;
    const Batch *batch;
    Put puts[]; /* for each column */
};

static gboolean is_word(Value value, const char *word)
{
    return value.length == strlen(word) && g_ascii_strncasecmp(value.bytes, word, value.length) == 0;
}

static gboolean put_verbatim(GString *out, Value value)
{
    g_string_append_len(out, value.bytes, (gssize)value.length);
    return TRUE;
}

static void put_hex_byte(GString *out, guchar byte)
{
    g_string_append_c(out, "0123456789abcdef"[byte >> 4]);
    g_string_append_c(out, "0123456789abcdef"[byte & 15]);
}

static gboolean put_bytes(GString *out, Value value)
{
    g_string_append(out, "\\\\x");
    for (gsize i = 0; i < value.length; i++)
        put_hex_byte(out, value.bytes[i]);
    return TRUE;
}

static gboolean put_bool(GString *out, Value value)
{
    gboolean yes, fits = exact_bool(value.bytes, value.length, &yes);
    g_string_append(out, yes ? "true" : "false");
    return fits;
}

static gboolean put_string(GString *out, Value value)
{
    if (value.type == TYPE_BYTES || value.type == TYPE_BOOL)
        return value.type == TYPE_BYTES ? put_bytes(out, value) : put_bool(out, value);
    for (gsize i = 0; i < value.length; i++) {
        guchar byte = value.bytes[i];
        if (byte < ' ' || byte == '"' || byte == '\\')
            put_hex_byte(g_string_append(out, "\\u00"), byte);
        else
            g_string_append_c(out, (char)byte);
    }
    return g_utf8_validate_len(value.bytes, value.length, NULL);
}

static gboolean put_decimal(GString *out, Value value, Digits most)
{
    Digits digits;
    return exact_digits(value.bytes, value.length, &digits) && digits.whole <= most.whole &&
           digits.fraction <= most.fraction && put_verbatim(out, value);
}

static gboolean put_numeric(GString *out, Value value)
{
    return put_decimal(out, value, (Digits){29, 9});
}

static gboolean put_bignumeric(GString *out, Value value)
{
    return put_decimal(out, value, (Digits){38, 38});
}

static gboolean put_integer(GString *out, Value value)
{
    gint64 number;
    return exact_integer(value.bytes, value.length, &number) && put_verbatim(out, value);
}

static gboolean put_float(GString *out, Value value)
{
    Digits digits;
    if (is_word(value, "NaN") || is_word(value, "Infinity") || is_word(value, "-Infinity"))
        return put_verbatim(out, value);
    gboolean was_float = value.type == TYPE_FLOAT32 || value.type == TYPE_FLOAT64;
    return exact_digits(value.bytes, value.length, &digits) && digits.whole <= DBL_MAX_10_EXP + 1 &&
           (was_float ||
            (digits.whole + digits.fraction <= EXACT_FLOAT_DIGITS && digits.whole > DBL_MIN_10_EXP)) &&
           put_verbatim(out, value);
}

static gboolean put_moment(GString *out, Value value, gboolean with_time)
{
    gint64 instant;
    if (!exact_instant(value.bytes, value.length, &instant) || (!with_time && instant % G_TIME_SPAN_DAY != 0))
        return FALSE;
    gint64 micros = (instant % G_USEC_PER_SEC + G_USEC_PER_SEC) % G_USEC_PER_SEC;
    time_t seconds = (instant - micros) / G_USEC_PER_SEC;
    struct tm parts;
    char text[sizeof "9999-12-31 23:59:59.999999"];
    gmtime_r(&seconds, &parts);
    g_snprintf(text, sizeof text, "%04d-%02d-%02d %02d:%02d:%02d.%06d", parts.tm_year + 1900,
               parts.tm_mon + 1, parts.tm_mday, parts.tm_hour, parts.tm_min, parts.tm_sec, (int)micros);
    g_string_append_len(out, text, with_time ? -1 : (gssize)strlen("9999-12-31"));
    return TRUE;
}

static gboolean put_date(GString *out, Value value)
{
    return put_moment(out, value, FALSE);
}

/* With no zone, BigQuery reads a TIMESTAMP as UTC. */
static gboolean put_datetime(GString *out, Value value)
{
    return put_moment(out, value, TRUE);
}

static gboolean put_time(GString *out, Value value)
{
    gsize start = out->len;
    gint64 instant;
    put_verbatim(g_string_append(out, "1970-01-01T"), value);
    gboolean fits = value.length <= strlen("23:59:59.999999") &&
                    strspn(out->str + out->len - value.length, "0123456789:.") == value.length &&
                    exact_instant(out->str + start, out->len - start, &instant) && instant < G_TIME_SPAN_DAY;
    return put_verbatim(g_string_truncate(out, start), value) && fits;
}

/* BigQuery's JSON keeps a number as an INT64 or a FLOAT64. */
static gboolean has_exact_numbers(const Slice *value)
{
    g_autoptr(GString) unused = g_string_new(NULL);
    for (const Slice *slice = value; slice < value + value->size; slice++) {
        Value number = {slice->text, slice->length, TYPE_DECIMAL};
        if (slice->kind == SLICE_NUMBER && !put_integer(g_string_truncate(unused, 0), number) &&
            !put_float(unused, number))
            return FALSE;
    }
    return TRUE;
}

/* Only while a repair fails is a column JSON. Values that are no JSON themselves become its strings. */
static gboolean put_json(GString *out, Value value)
{
    gboolean is_json = value.type == TYPE_JSON || (value.type >= TYPE_INT16 && value.type <= TYPE_DECIMAL);
    g_autoptr(GString) json = g_string_new(NULL);
    if (is_json)
        put_verbatim(json, value);
    else if (put_string(g_string_append_c(json, '"'), value))
        g_string_append_c(json, '"');
    g_autoptr(Slicer) slicer = slicer_new();
    const Slice *parsed = slicer_read(slicer, json->str, json->len, NULL);
    return parsed && has_exact_numbers(parsed) && put_string(out, (Value){json->str, json->len, TYPE_TEXT});
}

static gboolean put_nothing(G_GNUC_UNUSED GString *out, G_GNUC_UNUSED Value value)
{
    return FALSE;
}

static Put put_for(const char *type)
{
    static const struct {
        const char *type;
        Put put;
    } PUTS[] = {{"BOOL", put_bool},
                {"INT64", put_integer},
                {"FLOAT64", put_float},
                {"NUMERIC", put_numeric},
                {"BIGNUMERIC", put_bignumeric},
                {"BYTES", put_bytes},
                {"JSON", put_json},
                {"DATE", put_date},
                {"TIME", put_time},
                {"DATETIME", put_datetime},
                {"TIMESTAMP", put_datetime}};
    for (guint i = 0; i < G_N_ELEMENTS(PUTS); i++)
        if (g_str_equal(PUTS[i].type, type))
            return PUTS[i].put;
    return bq_is_opaque(type) ? put_nothing : put_string;
}

LineWriter *bq_lines_new(const BqWriter *writer, const Batch *batch)
{
    LineWriter *lines = g_malloc(sizeof(LineWriter) + writer->sql.columns->len * sizeof(Put));
    lines->writer = writer;
    lines->batch = batch;
    FOR_EACH(const SqlColumn, column, writer->sql.columns)
        lines->puts[column_index] = put_for(column->type);
    return lines;
}

static GString *put_number(GString *out, const char *before, gint64 number)
{
    char digits[sizeof "-9223372036854775808"];
    g_snprintf(digits, sizeof digits, "%" G_GINT64_FORMAT, number);
    return g_string_append(g_string_append(out, before), digits);
}

static void put_version(const LineWriter *lines, guint row, GString *out)
{
    const RowVersion *version = batch_version(lines->batch, row);
    /* As strings, since BigQuery may read a JSON number as a float. */
    put_number(out, "\"from\":\"", version->earliest);
    put_number(out, "\",\"to\":\"", version->latest);
    g_string_append(out, version->deleted ? "\",\"deleted\":1," : "\",");
    g_string_append(out, version->doubted ? "\"doubted\":1," : "");
    if (!batch_row_is_partial(lines->batch, row))
        return;
    g_string_append(out, "\"absent\":\"");
    FOR_EACH(const SqlColumn, column, lines->writer->sql.columns)
        if (batch_row(lines->batch, row)[column_index].length == CELL_ABSENT)
            put_number(out, ",", column->number);
    g_string_append(out, ",\",");
}

char *bq_line(const LineWriter *lines, guint row, gboolean key_only, GString *out)
{
    const Batch *batch = lines->batch;
    gsize start = out->len;
    g_string_append_c(out, '{');
    FOR_EACH(const SqlColumn, column, lines->writer->sql.columns) {
        Cell cell = batch_row(batch, row)[column_index];
        if (cell.length < 0 || (key_only && !column->in_key))
            continue;
        g_string_append(put_number(out, "\"c", column->number), "\":\"");
        Value value = {batch_value(batch, cell), cell.length,
                       schema_column(batch->schema, column_index)->type};
        if (!lines->puts[column_index](out, value)) {
            g_string_truncate(out, start);
            return g_strdup_printf("BigQuery's %s cannot hold its value of %s exactly", column->type,
                                   column->field);
        }
        g_string_append(out, "\",");
    }
    if (plan_has_versions(lines->writer->plan))
        put_version(lines, row, out);
    if (out->len - start <= MOST_LINE_BYTES)
        return NULL;
    g_string_truncate(out, start);
    return g_strdup("it is larger than the 100 MB that BigQuery allows a row");
}

void bq_end_line(GString *out, gint64 number, int round)
{
    g_string_append(put_number(put_number(out, "\"n\":", number), ",\"round\":", round), "}\n");
}
