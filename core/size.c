#include "core/size.h"

#include <string.h>

#include "core/error.h"

gboolean size_parse(const char *text, gint64 *bytes, GError **error)
{
    static const char PREFIXES[] = "kmgt";
    g_auto(GStrv) parts = g_regex_split_simple("^(\\d{1,6}(?:\\.\\d{1,6})?) ?([kmgt])(i?)b$", text,
                                               G_REGEX_CASELESS | G_REGEX_RAW | G_REGEX_DOLLAR_ENDONLY, 0);
    if (g_strv_length(parts) < 4)
        return fail_as(error, ERROR_INVALID, "`%s` is not a size such as `500 MB` or `10 GiB`", text);
    double size = g_ascii_strtod(parts[1], NULL);
    for (gsize steps = strchr(PREFIXES, g_ascii_tolower(*parts[2])) - PREFIXES + 1; steps > 0; steps--)
        size *= *parts[3] ? 1024 : 1000;
    *bytes = (gint64)size;
    return TRUE;
}
