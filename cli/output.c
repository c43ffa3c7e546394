#include "cli/output.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "core/instant.h"
#include "core/printable.h"

enum { WIDEST_CELL = 60 };

static gboolean silent;

void output_silence(void)
{
    silent = TRUE;
}

gboolean output_is_coloured(void)
{
    return isatty(STDOUT_FILENO) && !g_getenv("NO_COLOR");
}

void say_rendered(char *text)
{
    if (!silent)
        fputs(text, stdout);
    g_free(text);
}

void say(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_autofree char *text = g_strdup_vprintf(format, args);
    va_end(args);
    g_autofree char *safe = printable(text);
    say_rendered(g_strconcat(g_strchomp(safe), "\n", NULL));
}

static char *relative_time(gint64 instant)
{
    gint64 ahead = (instant - g_get_real_time()) / G_USEC_PER_SEC, seconds = ABS(ahead);
    g_autofree char *length = seconds < 120           ? g_strdup_printf("%ds", (int)seconds)
                              : seconds < 2 * 3600    ? g_strdup_printf("%dm", (int)(seconds / 60))
                              : seconds < 48LL * 3600 ? g_strdup_printf("%dh", (int)(seconds / 3600))
                                                      : g_strdup_printf("%dd", (int)(seconds / 86400));
    return g_strdup_printf(ahead > 0 ? "in %s" : "%s ago", length);
}

char *value_text(const json_t *object, const char *path)
{
    const json_t *value = object;
    g_auto(GStrv) keys = g_strsplit(path, ".", -1);
    FOR_EACH_STRING(key, keys)
        value = json_object_get(value, key);
    gint64 instant;
    if (json_is_string(value) && (g_str_has_suffix(path, "At") || g_str_equal(path, "since")) &&
        instant_parse(json_string_value(value), json_string_length(value), &instant))
        return relative_time(instant);
    if (json_is_integer(value))
        return g_str_equal(path, "id") ? json_to_text(value) : count_text(json_integer_value(value));
    if (json_is_boolean(value))
        return g_strdup(json_is_true(value) ? "yes" : "no");
    GString *text = g_string_new(json_string_value(value));
    FOR_EACH_JSON(item, value)
        g_string_append_printf(text, "%s%s", text->len ? ", " : "",
                               json_is_string(item) ? json_string_value(item) : "?");
    return g_string_free(text->len ? text : g_string_append(text, "-"), FALSE);
}

void say_cells(const GPtrArray *lines)
{
    guint count = g_strv_length(lines->pdata[0]);
    g_autofree glong *widths = g_new0(glong, count);
    FOR_EACH(char *, cells, lines) {
        for (guint i = 0; i < count; i++) {
            g_autofree char *raw = cells[i];
            cells[i] = printable_cut(raw, i + 1 < count ? WIDEST_CELL : G_MAXLONG);
            widths[i] = MAX(widths[i], g_utf8_strlen(cells[i], -1));
        }
    }
    FOR_EACH(char *, cells, lines) {
        g_autoptr(GString) line = g_string_new(NULL);
        for (guint i = 0; i < count; i++)
            g_string_append_printf(line, "%s%*s", cells[i],
                                   i + 1 < count ? (int)(widths[i] - g_utf8_strlen(cells[i], -1) + 2) : 0,
                                   "");
        say("%s", line->str);
    }
}

void say_table(const json_t *rows, const char *columns, const char *when_empty)
{
    if (json_array_size(rows) == 0) {
        if (when_empty)
            say("%s", when_empty);
        return;
    }
    g_auto(GStrv) pairs = g_strsplit(columns, " ", -1);
    g_autoptr(GPtrArray) lines = g_ptr_array_new_with_free_func((GDestroyNotify)g_strfreev);
    for (gsize line = 0; line <= json_array_size(rows); line++) {
        GStrv cells = g_new0(char *, g_strv_length(pairs) + 1);
        for (guint i = 0; pairs[i]; i++) {
            const char *equals = strchr(pairs[i], '=');
            cells[i] = line ? value_text(json_array_get(rows, line - 1), equals + 1)
                            : g_strdelimit(g_strndup(pairs[i], equals - pairs[i]), "_", ' ');
        }
        g_ptr_array_add(lines, cells);
    }
    say_cells(lines);
}

void say_sample(const json_t *entity)
{
    const json_t *schema = json_object_get(entity, "schema");
    const json_t *records = json_object_get(entity, "records");
    g_autoptr(GPtrArray) lines = g_ptr_array_new_with_free_func((GDestroyNotify)g_strfreev);
    for (gsize line = 0; json_array_size(schema) && line <= json_array_size(records); line++) {
        GStrv cells = g_new0(char *, json_array_size(schema) + 1);
        FOR_EACH_JSON(column, schema) {
            const char *name = json_text(column, "name"),
                       *text = line ? json_text(json_array_get(records, line - 1), name) : name;
            cells[column_index] = g_strdup(text ? text : "-");
        }
        g_ptr_array_add(lines, cells);
    }
    if (lines->len)
        say_cells(lines);
}
