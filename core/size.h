/* Amounts of bytes, as people write them. */
#pragma once

#include <glib.h>

/* A number and a unit: kB, MB, GB or TB count in thousands, and KiB, MiB, GiB or TiB in 1,024s. */
gboolean size_parse(const char *text, gint64 *bytes, GError **error);
