#include "cli/health.h"

#include <string.h>

#include "cli/output.h"

static char *reason_text(const json_t *reason)
{
    const char *entity = json_text(reason, "entity");
    g_autofree char *since = value_text(reason, "since");
    return g_strdup_printf("%s%s%s, since %s: %s", entity ? entity : "", entity ? ": " : "",
                           json_text(reason, "kind"), since, json_text(reason, "message"));
}

void show_health(const json_t *flow)
{
    say("%-12s %s", "Health", json_text(flow, "health"));
    FOR_EACH_JSON(reason, json_object_get(flow, "reasons")) {
        g_autofree char *text = reason_text(reason);
        say("%-12s %s", "", text);
    }
}

void show_unwell(const json_t *flows)
{
    gboolean is_first = TRUE;
    FOR_EACH_JSON(flow, flows) {
        const json_t *reasons = json_object_get(flow, "reasons");
        if (json_array_size(reasons) == 0)
            continue;
        if (is_first)
            say("%s", "");
        is_first = FALSE;
        g_autofree char *text = reason_text(json_array_get(reasons, 0));
        say("%s (%s): %s%s", json_text(flow, "slug"), json_text(flow, "health"), text,
            json_array_size(reasons) > 1 ? " (`weir sync status` has more)" : "");
    }
}

gboolean is_among_reasons(const json_t *flow, const char *message)
{
    FOR_EACH_JSON(reason, json_object_get(flow, "reasons"))
        if (message && strstr(json_text(reason, "message"), message))
            return TRUE;
    return !message;
}
