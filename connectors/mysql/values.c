#include "connectors/mysql/values.h"

#include <string.h>

#include "connectors/mysql/types.h"
#include "core/instant.h"

enum { MOST_DECIMALS = 30 }; /* the server reports more for a type declared with none */

static enum enum_field_types form_to_fetch(const MYSQL_FIELD *field)
{
    switch (field->type) {
    case MYSQL_TYPE_TINY:
    case MYSQL_TYPE_SHORT:
    case MYSQL_TYPE_INT24:
    case MYSQL_TYPE_LONG:
    case MYSQL_TYPE_LONGLONG:
    case MYSQL_TYPE_YEAR:
        return MYSQL_TYPE_LONGLONG;
    /* The library writes a plain DOUBLE in its shortest exact form, but rounds FLOAT and DOUBLE(M,D). */
    case MYSQL_TYPE_FLOAT:
        return MYSQL_TYPE_DOUBLE;
    case MYSQL_TYPE_DOUBLE:
        return field->decimals > MOST_DECIMALS ? MYSQL_TYPE_STRING : MYSQL_TYPE_DOUBLE;
    case MYSQL_TYPE_DATE:
    case MYSQL_TYPE_TIME:
    case MYSQL_TYPE_DATETIME:
    case MYSQL_TYPE_TIMESTAMP:
        return field->type;
    default:
        return MYSQL_TYPE_BLOB;
    }
}

MYSQL_BIND maria_buffer_bind(MariaBuffer *buffer, MYSQL_FIELD *field)
{
    /* The library will not fetch a type that it does not know. On the wire, a vector is like a BLOB. */
    buffer->is_vector = (int)field->type == MARIA_TYPE_VECTOR;
    if (buffer->is_vector)
        field->type = MYSQL_TYPE_BLOB;
    buffer->field = field;
    buffer->holds = form_to_fetch(field);
    return (MYSQL_BIND){
        .buffer_type = buffer->holds,
        .buffer = buffer->bytes,
        .buffer_length = sizeof buffer->bytes,
        .length = &buffer->length,
        .is_null = &buffer->is_null,
        .is_unsigned = (field->flags & UNSIGNED_FLAG) != 0,
    };
}

/* Appends `lead`, unless it is NUL, and at least `width` digits. printf would take most of a read's time. */
static void append_digits(GString *out, char lead, guint64 number, int width)
{
    char digits[24], *end = digits + sizeof digits, *start = end;
    for (; number || width > 0; number /= 10, width--)
        *--start = (char)('0' + number % 10);
    if (lead)
        *--start = lead;
    while (start < end)
        g_string_append_c(out, *start++);
}

static void append_integer(GString *out, const MariaBuffer *buffer)
{
    gboolean negative = buffer->integer < 0 && !(buffer->field->flags & UNSIGNED_FLAG);
    append_digits(out, negative ? '-' : 0, negative ? -(guint64)buffer->integer : (guint64)buffer->integer,
                  1);
}

static void append_date(GString *out, const MYSQL_TIME *time)
{
    append_digits(out, 0, time->year, 4);
    append_digits(out, '-', time->month, 2);
    append_digits(out, '-', time->day, 2);
}

static void append_clock(GString *out, char lead, const MYSQL_TIME *time)
{
    append_digits(out, lead, time->hour, 2);
    append_digits(out, ':', time->minute, 2);
    append_digits(out, ':', time->second, 2);
    if (time->second_part)
        append_digits(out, '.', time->second_part, 6);
}

static void append_bytes(GString *out, const MariaBuffer *buffer, MYSQL_STMT *statement, guint column)
{
    if (buffer->length <= sizeof buffer->bytes) {
        g_string_append_len(out, buffer->bytes, (gssize)buffer->length);
        return;
    }
    gsize start = out->len;
    g_string_set_size(out, start + buffer->length);
    MYSQL_BIND whole = {
        .buffer_type = MYSQL_TYPE_BLOB, .buffer = out->str + start, .buffer_length = buffer->length};
    mysql_stmt_fetch_column(statement, &whole, column, 0);
}

/* From little-endian floats to PostgreSQL's form of an array. Nine digits tell any two floats apart. */
static void append_vector(GString *out, const MariaBuffer *buffer, MYSQL_STMT *statement, guint column)
{
    g_autoptr(GString) bytes = g_string_sized_new(buffer->length);
    append_bytes(bytes, buffer, statement, column);
    g_string_append_c(out, '{');
    for (gsize at = 0; at + sizeof(float) <= bytes->len; at += sizeof(float)) {
        union {
            guint32 bits;
            float number;
        } entry;
        char digits[G_ASCII_DTOSTR_BUF_SIZE];
        memcpy(&entry, bytes->str + at, sizeof entry);
        entry.bits = GUINT32_FROM_LE(entry.bits);
        g_string_append(out, at ? "," : "");
        g_string_append(out, g_ascii_formatd(digits, sizeof digits, "%.9g", entry.number));
    }
    g_string_append_c(out, '}');
}

void maria_buffer_append(const MariaBuffer *buffer, MYSQL_STMT *statement, guint column, GString *out)
{
    char real[G_ASCII_DTOSTR_BUF_SIZE];
    switch (buffer->holds) {
    case MYSQL_TYPE_LONGLONG:
        append_integer(out, buffer);
        break;
    case MYSQL_TYPE_DOUBLE:
        g_string_append(out, g_ascii_dtostr(real, sizeof real, buffer->real));
        break;
    case MYSQL_TYPE_DATE:
        append_date(out, &buffer->time);
        break;
    case MYSQL_TYPE_TIME:
        append_clock(out, buffer->time.neg ? '-' : 0, &buffer->time);
        break;
    case MYSQL_TYPE_DATETIME:
    case MYSQL_TYPE_TIMESTAMP:
        append_date(out, &buffer->time);
        append_clock(out, 'T', &buffer->time);
        break;
    default:
        (buffer->is_vector ? append_vector : append_bytes)(out, buffer, statement, column);
    }
}

static void parameter_clear(gpointer parameter)
{
    g_free(((MYSQL_BIND *)parameter)->buffer);
}

GArray *maria_parameters_new(void)
{
    GArray *parameters = g_array_new(FALSE, FALSE, sizeof(MYSQL_BIND));
    g_array_set_clear_func(parameters, parameter_clear);
    return parameters;
}

static MYSQL_BIND parameter_of(enum enum_field_types type, gconstpointer value, gsize length)
{
    /* One byte more, since the library takes a missing buffer for NULL. */
    gpointer copy = memcpy(g_malloc(length + 1), value, length);
    return (MYSQL_BIND){.buffer_type = type, .buffer = copy, .buffer_length = length};
}

/* The server would compare a number with a string as two doubles. */
static MYSQL_BIND exact_number(const char *text)
{
    gint64 number;
    if (g_ascii_string_to_signed(text, 10, G_MININT64, G_MAXINT64, &number, NULL))
        return parameter_of(MYSQL_TYPE_LONGLONG, &number, sizeof number);
    return parameter_of(MYSQL_TYPE_NEWDECIMAL, text, strlen(text));
}

/* The server reads no zone, and the session's is UTC. Zero dates go back as they came. */
static MYSQL_BIND zoneless_time(const char *text)
{
    gint64 instant;
    g_autofree char *utc = instant_parse(text, strlen(text), &instant) ? instant_format(instant) : NULL;
    return utc ? parameter_of(MYSQL_TYPE_STRING, utc, strlen(utc) - strlen("Z"))
               : parameter_of(MYSQL_TYPE_STRING, text, strlen(text));
}

static MYSQL_BIND typed_parameter(Type type, const GString *value)
{
    if (type_is_integer(type) || type == TYPE_DECIMAL)
        return exact_number(value->str);
    if (type == TYPE_TIMESTAMP || type == TYPE_INSTANT)
        return zoneless_time(value->str);
    return parameter_of(type == TYPE_BYTES ? MYSQL_TYPE_BLOB : MYSQL_TYPE_STRING, value->str, value->len);
}

void maria_parameters_add(GArray *parameters, Type type, const char *text, gssize length)
{
    g_autoptr(GString) value = text ? g_string_new_len(text, length) : NULL;
    MYSQL_BIND parameter =
        value ? typed_parameter(type, value) : (MYSQL_BIND){.buffer_type = MYSQL_TYPE_NULL};
    g_array_append_val(parameters, parameter);
}
