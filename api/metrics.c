#include "api/metrics.h"

#include <string.h>

#include "streams/health/show.h"
#include "streams/store/metrics.h"

static void append_escaped(GString *out, const char *text)
{
    for (const char *at = text; *at; at++) {
        if (strchr("\\\"\n", *at))
            g_string_append_c(out, '\\');
        g_string_append_c(out, *at == '\n' ? 'n' : *at);
    }
}

static void append_sample(GString *out, const Metric *metric, char *const *sample)
{
    guint labels = g_strv_length(metric->labels);
    g_string_append_printf(out, "weir_%s", metric->name);
    for (guint label = 0; label < labels; label++) {
        g_string_append_printf(out, "%c%s=\"", label ? ',' : '{', metric->labels[label]);
        append_escaped(out, sample[label]);
        g_string_append_c(out, '"');
    }
    g_string_append_printf(out, "%s %s\n", labels ? "}" : "", sample[labels]);
}

char *metrics_text(Store *store, GError **error)
{
    g_autoptr(json_t) health = health_of_all(store, error);
    g_autoptr(GPtrArray) metrics = health ? metrics_load(store, health, error) : NULL;
    if (!metrics)
        return NULL;
    GString *out = g_string_new(NULL);
    FOR_EACH(const Metric, metric, metrics) {
        g_string_append_printf(out, "# HELP weir_%s %s\n# TYPE weir_%s %s\n", metric->name, metric->help,
                               metric->name, g_str_has_suffix(metric->name, "_total") ? "counter" : "gauge");
        FOR_EACH(char *, sample, metric->samples)
            append_sample(out, metric, sample);
    }
    return g_string_free(out, FALSE);
}
