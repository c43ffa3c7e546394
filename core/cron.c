#include "core/cron.h"

#include <string.h>
#include <time.h>

#include "core/each.h"
#include "core/error.h"
#include "core/suggest.h"

enum { MINUTE = 60, HOUR = 3600, DAY = 86400, EVERY_HOUR = (1 << 24) - 1, LONGEST_TEXT = 200 };

typedef struct {
    const char *label;
    guint low, high;
    const char *names; /* three letters each, counted from `low` */
} CronField;

static const CronField FIELDS[] = {
    {"second", 0, 59, ""},
    {"minute", 0, 59, ""},
    {"hour", 0, 23, ""},
    {"day of the month", 1, 31, ""},
    {"month", 1, 12, "janfebmaraprmayjunjulaugsepoctnovdec"},
    {"day of the week", 0, 7, "sunmontuewedthufrisat"},
};

static const char *const NICKNAMES[][2] = {
    {"hourly", "0 * * * *"},  {"daily", "0 0 * * *"},  {"midnight", "0 0 * * *"}, {"weekly", "0 0 * * 0"},
    {"monthly", "0 0 1 * *"}, {"yearly", "0 0 1 1 *"}, {"annually", "0 0 1 1 *"},
};

static gboolean read_value(const CronField *field, const char *text, guint64 *value)
{
    for (gsize i = 0; strlen(text) == 3 && field->names[i * 3]; i++) {
        if (strncmp(field->names + i * 3, text, 3) == 0) {
            *value = field->low + i;
            return TRUE;
        }
    }
    return g_ascii_string_to_unsigned(text, 10, field->low, field->high, value, NULL);
}

/* Ends the text at the separator, and gives what came after it; NULL when it has none. */
static char *cut_at(char *text, char separator)
{
    char *found = strchr(text, separator);
    if (!found)
        return NULL;
    *found = '\0';
    return found + 1;
}

/* One of `*`, `5`, `1-5`, each perhaps followed by `/step`. Cuts `item` up. */
static gboolean read_item(const CronField *field, char *item, guint64 *bits)
{
    guint64 first = field->low, last = field->high, step = 1;
    const char *step_text = cut_at(item, '/');
    const char *last_text = cut_at(item, '-');
    if (step_text && !g_ascii_string_to_unsigned(step_text, 10, 1, field->high + 1, &step, NULL))
        return FALSE;
    gboolean is_wildcard = g_str_equal(item, "*") || g_str_equal(item, "?");
    if (last_text) {
        if (!read_value(field, item, &first) || !read_value(field, last_text, &last))
            return FALSE;
    } else if (!is_wildcard) {
        if (!read_value(field, item, &first))
            return FALSE;
        last = step_text ? field->high : first;
    }
    /* Sunday is both 0 and 7, so FRI-SUN is 5-7. */
    gboolean is_weekday = field->high == 7;
    if (is_weekday && last == 0 && first > 0)
        last = 7;
    for (guint64 value = first; value <= last; value += step)
        *bits |= 1ULL << value;
    return first <= last;
}

static gboolean read_field(const CronField *field, const char *text, guint64 *bits, GError **error)
{
    g_auto(GStrv) items = g_strsplit(text, ",", -1);
    for (guint i = 0; items[i]; i++)
        if (!read_item(field, items[i], bits))
            return fail_as(error, ERROR_INVALID,
                           "`%s` is not a %s; use %u to %u, a range such as 1-5, a list, * or */N", text,
                           field->label, field->low, field->high);
    return TRUE;
}

static GStrv split_words(const char *text)
{
    g_auto(GStrv) pieces = g_strsplit_set(text, " \t", -1);
    g_autoptr(GStrvBuilder) words = g_strv_builder_new();
    FOR_EACH_STRING(piece, pieces)
        if (*piece)
            g_strv_builder_add(words, piece);
    return g_strv_builder_end(words);
}

static gboolean read_fields(const char *text, Cron *cron, GError **error)
{
    g_auto(GStrv) parts = split_words(text);
    guint count = g_strv_length(parts);
    if (count != 5 && count != 6)
        return fail_as(error, ERROR_INVALID,
                       "not a schedule; write five cron fields such as \"*/15 * * * *\","
                       " or hourly, daily, weekly, every 15m or off");
    guint64 *bits[] = {&cron->seconds, &cron->minutes, &cron->hours,
                       &cron->days,    &cron->months,  &cron->weekdays};
    guint skipped = 6 - count;
    cron->seconds = skipped;
    for (guint i = 0; i < count; i++)
        if (!read_field(&FIELDS[i + skipped], parts[i], bits[i + skipped], error))
            return FALSE;
    cron->weekdays = (cron->weekdays | cron->weekdays >> 7) & 0x7f;
    cron->either_day = !strchr("*?", parts[count - 3][0]) && !strchr("*?", parts[count - 1][0]);
    return TRUE;
}

static gint64 unit_seconds(const char *unit)
{
    static const struct {
        const char *word;
        gint64 seconds;
    } units[] = {{"seconds", 1},  {"secs", 1},   {"minutes", MINUTE}, {"mins", MINUTE},
                 {"hours", HOUR}, {"hrs", HOUR}, {"days", DAY}};
    for (guint i = 0; *unit && i < G_N_ELEMENTS(units); i++)
        if (g_str_has_prefix(units[i].word, unit))
            return units[i].seconds;
    return 0;
}

/* The cron that fires every so many seconds; NULL when they do not divide a minute, an hour or a day evenly.
 */
static char *fields_for_period(int seconds)
{
    if (MINUTE % seconds == 0)
        return g_strdup_printf("*/%d * * * * *", seconds);
    if (HOUR % seconds == 0 && seconds % MINUTE == 0)
        return g_strdup_printf("*/%d * * * *", seconds / MINUTE);
    if (DAY % seconds == 0 && seconds % HOUR == 0)
        return g_strdup_printf("0 */%d * * *", seconds / HOUR);
    return NULL;
}

gint64 interval_seconds(const char *text)
{
    char *unit;
    gint64 count = g_ascii_strtoll(text, &unit, 10);
    if (unit == text)
        count = 1;
    gboolean count_is_sane = count > 0 && count < 100000;
    gint64 period = count_is_sane ? count * unit_seconds(unit + strspn(unit, " ")) : 0;
    return period > 366 * DAY ? 0 : period;
}

static gboolean read_interval(const char *text, Cron *cron, GError **error)
{
    gint64 period = interval_seconds(text);
    if (period == 0)
        return fail_as(error, ERROR_INVALID, "not an interval; write it as every 30s, 15m, 6h or 2d");
    g_autofree char *fields = fields_for_period((int)period);
    cron->period = fields ? 0 : period;
    return !fields || read_fields(fields, cron, error);
}

static gboolean day_matches(const Cron *cron, const struct tm *time)
{
    gboolean day = (cron->days >> time->tm_mday) & 1, weekday = (cron->weekdays >> time->tm_wday) & 1;
    return ((cron->months >> (time->tm_mon + 1)) & 1) && (cron->either_day ? day || weekday : day && weekday);
}

/* The first matching clock reading after `wall`, as seconds of a clock that never changes; or -1. */
static gint64 next_reading(const Cron *cron, gint64 wall)
{
    if (cron->period)
        return wall - wall % cron->period + cron->period;
    /* 29 February on a given weekday can be 40 years away. */
    for (time_t at = wall + 1; at < wall + 41LL * 366 * DAY;) {
        struct tm time;
        gmtime_r(&at, &time);
        gint64 unit = !day_matches(cron, &time)               ? DAY
                      : !((cron->hours >> time.tm_hour) & 1)  ? HOUR
                      : !((cron->minutes >> time.tm_min) & 1) ? MINUTE
                                                              : !((cron->seconds >> time.tm_sec) & 1);
        if (unit == 0)
            return at;
        at += unit - at % unit;
    }
    return -1;
}

gboolean cron_parse(const char *text, Cron *cron, GError **error)
{
    *cron = (Cron){0};
    if (strlen(text) > LONGEST_TEXT)
        return fail_as(error, ERROR_INVALID, "a schedule is at most %d characters", LONGEST_TEXT);
    g_autofree char *lower = g_strstrip(g_ascii_strdown(text, -1));
    const char *words = lower + (*lower == '@');
    for (guint i = 0; i < G_N_ELEMENTS(NICKNAMES); i++)
        if (g_str_equal(words, NICKNAMES[i][0]))
            return read_fields(NICKNAMES[i][1], cron, error);
    if (g_str_has_prefix(words, "every "))
        return read_interval(words + strlen("every "), cron, error);
    return read_fields(lower, cron, error) &&
           (next_reading(cron, 0) >= 0 ||
            fail_as(error, ERROR_INVALID, "that day never comes in that month"));
}

gboolean cron_equal(const Cron *a, const Cron *b)
{
    return memcmp(a, b, sizeof *a) == 0;
}

static gint64 offset_at(GTimeZone *zone, gint64 time)
{
    return g_time_zone_get_offset(zone, g_time_zone_find_interval(zone, G_TIME_TYPE_UNIVERSAL, time));
}

/* The first second up to `end` whose offset differs from that at `start`. */
static gint64 find_change(GTimeZone *zone, gint64 start, gint64 end)
{
    gint64 offset = offset_at(zone, start);
    while (end - start > 1) {
        gint64 middle = start + (end - start) / 2;
        *(offset_at(zone, middle) == offset ? &start : &end) = middle;
    }
    return end;
}

static gboolean is_second_time_round(GTimeZone *zone, gint64 time)
{
    gint64 earlier = offset_at(zone, time - 3 * HOUR), set_back = earlier - offset_at(zone, time);
    return set_back > 0 && offset_at(zone, time - set_back) == earlier;
}

gint64 cron_next(const Cron *cron, GTimeZone *zone, gint64 after)
{
    gboolean fixed_hours = cron->period ? cron->period > HOUR : cron->hours != EVERY_HOUR;
    for (gint64 from = after;;) {
        gint64 offset = offset_at(zone, from);
        gint64 tick = next_reading(cron, after + offset) - offset;
        if (offset_at(zone, tick) == offset) {
            if (!fixed_hours || !is_second_time_round(zone, tick))
                return tick;
            from = after = tick;
            continue;
        }
        from = find_change(zone, from, tick);
        if (fixed_hours && tick < from + offset_at(zone, from) - offset)
            return from;
        after = from - 1;
    }
}

/* Zone and link names by their lower-case form. */
static gpointer load_zone_names(G_GNUC_UNUSED gpointer unused)
{
    GHashTable *names = g_hash_table_new(g_str_hash, g_str_equal);
    g_hash_table_insert(names, "utc", "UTC");
    g_autofree char *text = NULL;
    g_file_get_contents("/usr/share/zoneinfo/tzdata.zi", &text, NULL, NULL);
    g_auto(GStrv) lines = g_strsplit(text ? text : "", "\n", -1);
    FOR_EACH_STRING(line, lines) {
        const char *name = line[0] == 'Z' ? line + 2 : line[0] == 'L' ? strrchr(line, ' ') + 1 : NULL;
        if (name)
            g_hash_table_replace(names, g_ascii_strdown(name, strcspn(name, " ")),
                                 g_strndup(name, strcspn(name, " ")));
    }
    return names;
}

GTimeZone *zone_find(const char *name, GError **error)
{
    /* GLib alone would also take offsets, POSIX rules and the path of any file. */
    static GOnce once = G_ONCE_INIT;
    if (g_str_equal(name, "UTC"))
        return g_time_zone_new_utc();
    GHashTable *names = g_once(&once, load_zone_names, NULL);
    g_autofree char *lower = g_strdelimit(g_ascii_strdown(name, -1), " ", '_');
    const char *known = g_hash_table_lookup(names, lower);
    GTimeZone *zone = known ? g_time_zone_new_identifier(known) : NULL;
    if (zone)
        return zone;
    Suggestion suggestion = {.typed = name};
    g_autoptr(GList) all = g_hash_table_get_values(names);
    for (GList *item = all; item; item = item->next)
        suggestion_offer(&suggestion, item->data);
    g_autofree char *hint = suggestion_text(&suggestion, "; use a name such as Europe/Paris or UTC");
    return fail_null(error, ERROR_INVALID, "`%s` is not a time zone%s", name, hint);
}

gint64 cron_next_instant(const char *text, const char *zone_name, gint64 after)
{
    Cron cron;
    g_autoptr(GTimeZone) zone = zone_find(zone_name, NULL);
    if (!zone || !cron_parse(text, &cron, NULL))
        return after + G_TIME_SPAN_DAY;
    return cron_next(&cron, zone, after / G_USEC_PER_SEC) * G_USEC_PER_SEC;
}
