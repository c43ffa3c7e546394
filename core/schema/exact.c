/* instant_parse() allocates and drops digits, which will not do for every cell of a load. */
#include "core/schema/exact.h"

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
