/* A cell's text as RowBinary. */
#include <math.h>

#include "adapters/clickhouse/types.h"
#include "core/schema/exact.h"

enum { LIMBS = 8 };
G_STATIC_ASSERT(G_BYTE_ORDER == G_LITTLE_ENDIAN);

/* 1900-01-01 and 2300-01-01 */
#define FIRST_INSTANT (-25567 * G_TIME_SPAN_DAY)
#define END_INSTANT (120530 * G_TIME_SPAN_DAY)

void ch_encode_int(GString *out, gint64 value, gsize size)
{
    g_string_append_len(out, (const char *)&value, (gssize)size);
}

void ch_encode_length(GString *out, gsize length)
{
    for (; length >= 0x80; length >>= 7)
        g_string_append_c(out, (char)(length | 0x80));
    g_string_append_c(out, (char)length);
}

static gboolean encode_bool(GString *out, const char *text, gsize length)
{
    gboolean yes, fits = exact_bool(text, length, &yes);
    g_string_append_c(out, (char)yes);
    return fits;
}

static gboolean encode_integer(GString *out, const char *text, gsize length, gsize size)
{
    gint64 number, most = G_MAXINT64 >> (64 - 8 * size);
    if (!exact_integer(text, length, &number))
        return FALSE;
    ch_encode_int(out, number, size);
    return number <= most && number >= -most - 1;
}

static gboolean encode_float(GString *out, const char *text, gsize length, gboolean single)
{
    double wide;
    if (!exact_float(text, length, &wide))
        return FALSE;
    float narrow = single ? (float)wide : 0;
    g_string_append_len(out, single ? (const char *)&narrow : (const char *)&wide,
                        single ? sizeof narrow : sizeof wide);
    return !isinf(narrow) || isinf(wide);
}

static void multiply_add(guint32 *limbs, guint count, guint32 factor, guint64 carry)
{
    for (guint i = 0; i < count; i++, carry >>= 32) {
        carry += (guint64)limbs[i] * factor;
        limbs[i] = (guint32)carry;
    }
}

static gboolean encode_decimal(GString *out, ChType type, const char *text, gsize length)
{
    guint count = type.precision <= 9 ? 1 : type.precision <= 18 ? 2 : type.precision <= 38 ? 4 : LIMBS;
    guint32 limbs[LIMBS] = {0};
    gboolean negative = length > 0 && *text == '-';
    int digits = 0, decimals = -1;
    for (gsize i = negative; i < length; i++) {
        if (text[i] == '.' && decimals < 0) {
            decimals = 0;
        } else if (!g_ascii_isdigit(text[i]) || (decimals == type.scale && text[i] != '0')) {
            return FALSE;
        } else if (decimals < type.scale) {
            multiply_add(limbs, count, 10, text[i] - '0');
            digits += decimals < 0 && (digits > 0 || text[i] != '0');
            decimals += decimals >= 0;
        }
    }
    for (int place = MAX(decimals, 0); place < type.scale; place++)
        multiply_add(limbs, count, 10, 0);
    for (guint i = 0; negative && i < count; i++)
        limbs[i] = ~limbs[i];
    multiply_add(limbs, count, 1, negative);
    for (guint i = 0; i < count; i++)
        ch_encode_int(out, limbs[i], 4);
    return length > (gsize)negative && digits <= type.precision - type.scale;
}

/* Two 64-bit numbers, the first half first. */
static gboolean encode_uuid(GString *out, const char *text, gsize length)
{
    guint64 halves[2] = {0};
    guint digits = 0;
    for (gsize i = 0; i < length; i++) {
        if (text[i] == '-')
            continue;
        if (digits == 32 || !g_ascii_isxdigit(text[i]))
            return FALSE;
        halves[digits / 16] = halves[digits / 16] << 4 | (guint)g_ascii_xdigit_value(text[i]);
        digits++;
    }
    ch_encode_int(out, (gint64)halves[0], 8);
    ch_encode_int(out, (gint64)halves[1], 8);
    return digits == 32;
}

static gboolean encode_time(GString *out, gboolean date, const char *text, gsize length, gboolean all_years)
{
    gint64 instant;
    if (!exact_instant(text, length, &instant) || (date && instant % G_TIME_SPAN_DAY != 0))
        return FALSE;
    ch_encode_int(out, date ? instant / G_TIME_SPAN_DAY : instant, date ? 4 : 8);
    return (all_years && !date) || (instant >= FIRST_INSTANT && instant < END_INSTANT);
}

gboolean ch_encode(GString *out, ChType type, const char *text, gsize length, gboolean all_years)
{
    switch (type.kind) {
    case TYPE_BOOL:
        return encode_bool(out, text, length);
    case TYPE_INT16:
    case TYPE_INT32:
    case TYPE_INT64:
        return encode_integer(out, text, length, 2U << (type.kind - TYPE_INT16));
    case TYPE_FLOAT32:
    case TYPE_FLOAT64:
        return encode_float(out, text, length, type.kind == TYPE_FLOAT32);
    case TYPE_DECIMAL:
        return encode_decimal(out, type, text, length);
    case TYPE_UUID:
        return encode_uuid(out, text, length);
    case TYPE_DATE:
    case TYPE_INSTANT:
        return encode_time(out, type.kind == TYPE_DATE, text, length, all_years);
    default:
        ch_encode_length(out, length);
        g_string_append_len(out, text, (gssize)length);
        return TRUE;
    }
}
