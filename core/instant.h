/* Instants are microseconds since 1970 in UTC, as g_get_real_time() gives them. */
#pragma once

#include <glib.h>

/* PostgreSQL counts time from this one, the start of 2000. */
#define PG_EPOCH G_GINT64_CONSTANT(946684800000000)

/* "2027-01-02T03:04:05Z", with six decimals unless they are all zero. NULL outside the years 1 to 9999. */
char *instant_format(gint64 instant);
/* Reads ISO 8601: a date, or a date and time. No zone means UTC. */
gboolean instant_parse(const char *text, gsize length, gint64 *instant);

static inline gint64 instant_whole_seconds(gint64 instant)
{
    return instant - instant % G_USEC_PER_SEC;
}
