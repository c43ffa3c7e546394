/* Schedules: five cron fields or six with seconds first, `@daily` and its kin, `hourly`, `every 15m`. */
#pragma once

#include <glib.h>

typedef struct {
    guint64 seconds, minutes, hours, days, months, weekdays; /* a bit for each allowed value */
    gint64 period;      /* seconds, for an interval that no cron fields can express; else 0 */
    guint64 either_day; /* both day fields are restricted, so matching one is enough */
} Cron;

gboolean cron_parse(const char *text, Cron *cron, GError **error);
gboolean cron_equal(const Cron *a, const Cron *b);
/* The first tick after `after`, both in seconds since 1970. When clocks change, a schedule with fixed hours
 * still ticks once: a skipped time ticks at the change, a repeated one the first time round. */
gint64 cron_next(const Cron *cron, GTimeZone *zone, gint64 after);

/* The seconds in "30s", "15 minutes" or "hour", in lower case; 0 if it is no such thing, or over a year. */
gint64 interval_seconds(const char *text);

/* A zone of the tz database by its name, in any letter case. */
GTimeZone *zone_find(const char *name, GError **error);
/* cron_next() for a schedule and zone that were checked before, with instants in microseconds. */
gint64 cron_next_instant(const char *text, const char *zone_name, gint64 after);
