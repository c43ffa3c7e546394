/* A cell's text as the number that it stands for, or not at all. */
#pragma once

#include <glib.h>

/* t, true or 1, or f, false or 0, in any letter case. */
gboolean exact_bool(const char *text, gsize length, gboolean *value);
/* Digits, after a minus or no sign. */
gboolean exact_integer(const char *text, gsize length, gint64 *number);
/* Also NaN and the infinities. FALSE for a number that would become 0 or infinite. */
gboolean exact_float(const char *text, gsize length, double *number);
/* A date, timestamp or instant of the years 1 to 9999. FALSE also when it is finer than a microsecond. */
gboolean exact_instant(const char *text, gsize length, gint64 *instant);

/* The digits that a decimal number needs before and after its point. Either can be negative: 1200 needs 4 and
 * -2. */
typedef struct {
    gint64 whole, fraction;
} Digits;

gboolean exact_digits(const char *text, gsize length, Digits *digits);
/* The length of a decimal's text without the zeros that end its fraction, nor a point that they leave. */
gsize exact_decimal_length(const char *text, gsize length);
