/* instant_parse() allocates and drops digits, which will not do for every cell of a load. */
#include "core/schema/exact.h"

#include <errno.h>
#include <math.h>

typedef struct {
    const char *at, *end;
} Unread;

static gboolean skip(Unread *unread, char character)
{
    gboolean found = unread->at < unread->end && *unread->at == character;
    unread->at += found;
    return found;
}

static gboolean at_digit(const Unread *unread)
{
    return unread->at < unread->end && g_ascii_isdigit(*unread->at);
}

static gboolean number(Unread *unread, int digits, int most, int *value)
{
    for (*value = 0; digits > 0 && at_digit(unread); digits--)
        *value = *value * 10 + *unread->at++ - '0';
    return digits == 0 && *value <= most;
}

static gboolean read_date(Unread *unread, gint64 *instant)
{
    enum { JULIAN_1970 = 719163 };
    int year, month, day;
    if (!number(unread, 4, 9999, &year) || !skip(unread, '-') || !number(unread, 2, 12, &month) ||
        !skip(unread, '-') || !number(unread, 2, 31, &day) || !g_date_valid_dmy(day, month, year))
        return FALSE;
    GDate date = {0};
    g_date_set_dmy(&date, day, month, year);
    *instant = ((gint64)g_date_get_julian(&date) - JULIAN_1970) * G_TIME_SPAN_DAY;
    return TRUE;
}

/* "03", "03:04", "0304" or "03:04:05" */
static gboolean add_clock(Unread *unread, int sign, gint64 *instant)
{
    for (gint64 unit = G_TIME_SPAN_HOUR; unit >= G_TIME_SPAN_SECOND; unit /= 60) {
        int count;
        if (unit < G_TIME_SPAN_HOUR && !skip(unread, ':') && !at_digit(unread))
            break;
        if (!number(unread, 2, unit == G_TIME_SPAN_HOUR ? 23 : 59, &count))
            return FALSE;
        *instant += unit * sign * count;
    }
    return TRUE;
}

static gboolean add_fraction(Unread *unread, gint64 *instant)
{
    for (gint64 unit = G_USEC_PER_SEC / 10; at_digit(unread); unit /= 10, unread->at++) {
        if (unit == 0 && *unread->at != '0')
            return FALSE;
        *instant += unit * (*unread->at - '0');
    }
    return TRUE;
}

/* Takes the instant back to UTC by "+01:00" or the like. "Z", or no zone, leaves it. */
static gboolean subtract_zone(Unread *unread, gint64 *instant)
{
    if (skip(unread, '+'))
        return add_clock(unread, -1, instant);
    if (skip(unread, '-'))
        return add_clock(unread, 1, instant);
    if (!skip(unread, 'Z'))
        skip(unread, 'z');
    return TRUE;
}

static gboolean add_time(Unread *unread, gint64 *instant)
{
    if (!add_clock(unread, 1, instant))
        return FALSE;
    if (skip(unread, '.') && !add_fraction(unread, instant))
        return FALSE;
    return subtract_zone(unread, instant);
}

enum {
    MOST_INTEGER_DIGITS = 19,
    MOST_EXPONENT = 9999,
    LONGEST_FLOAT = 1100 /* holds any, written out in full */
};

gboolean exact_instant(const char *text, gsize length, gint64 *instant)
{
    Unread unread = {text, text + length};
    if (!read_date(&unread, instant))
        return FALSE;
    gboolean has_time = skip(&unread, 'T') || skip(&unread, 't') || skip(&unread, ' ');
    if (has_time && !add_time(&unread, instant))
        return FALSE;
    return unread.at == unread.end;
}

gsize exact_decimal_length(const char *text, gsize length)
{
    if (!memchr(text, '.', length) || memchr(text, 'e', length) || memchr(text, 'E', length))
        return length;
    while (text[length - 1] == '0')
        length--;
    return length - (text[length - 1] == '.');
}

static gboolean is_word(const char *text, gsize length, const char *word)
{
    return length == strlen(word) && g_ascii_strncasecmp(text, word, length) == 0;
}

gboolean exact_bool(const char *text, gsize length, gboolean *value)
{
    *value = length == 1 ? (*text | ' ') == 't' || *text == '1' : is_word(text, length, "true");
    return *value || (length == 1 ? (*text | ' ') == 'f' || *text == '0' : is_word(text, length, "false"));
}

gboolean exact_integer(const char *text, gsize length, gint64 *number)
{
    gsize start = length > 0 && *text == '-';
    if (length == start || length - start > MOST_INTEGER_DIGITS)
        return FALSE;
    guint64 size = 0;
    for (gsize i = start; i < length; i++) {
        if (!g_ascii_isdigit(text[i]))
            return FALSE;
        size = size * 10 + (text[i] - '0');
    }
    *number = (gint64)(start ? -size : size);
    return size <= (guint64)G_MAXINT64 + start;
}

gboolean exact_float(const char *text, gsize length, double *number)
{
    char whole[LONGEST_FLOAT + 1], *end;
    if (length == 0 || length > LONGEST_FLOAT)
        return FALSE;
    memcpy(whole, text, length);
    whole[length] = '\0';
    *number = g_ascii_strtod(whole, &end);
    gboolean lost = errno == ERANGE && (*number == 0 || isinf(*number));
    return end == whole + length && !lost;
}

static gboolean read_exponent(const char *at, const char *end, gint64 *exponent)
{
    gboolean negative = at < end && *at == '-';
    at += at < end && (*at == '-' || *at == '+');
    const char *start = at;
    for (; at < end && g_ascii_isdigit(*at) && *exponent <= MOST_EXPONENT; at++)
        *exponent = *exponent * 10 + (*at - '0');
    *exponent *= negative ? -1 : 1;
    return at == end && at > start;
}

gboolean exact_digits(const char *text, gsize length, Digits *digits)
{
    const char *at = text, *end = at + length;
    gint64 count = 0, point = -1, first = -1, last = -1, exponent = 0;
    for (at += at < end && (*at == '-' || *at == '+'); at < end; at++) {
        if (*at == '.' && point < 0) {
            point = count;
            continue;
        }
        if (!g_ascii_isdigit(*at))
            break;
        first = first < 0 && *at != '0' ? count : first;
        last = *at != '0' ? count : last;
        count++;
    }
    if (count == 0 || (at < end && (g_ascii_tolower(*at) != 'e' || !read_exponent(at + 1, end, &exponent))))
        return FALSE;
    point = (point < 0 ? count : point) + exponent;
    *digits = first < 0 ? (Digits){0, 0} : (Digits){point - first, last + 1 - point};
    return TRUE;
}
