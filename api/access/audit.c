#include "api/access/audit.h"

#include "api/access/tokens.h"
#include "core/printable.h"

enum { LONGEST_VALUE = 200 };

static json_t *recordable(const Operation *operation, const json_t *input)
{
    json_t *kept = json_object();
    for (const Input *field = operation->inputs; field && field->name; field++) {
        const json_t *value = json_object_get(input, field->name);
        if (!value)
            continue;
        g_autofree char *text =
            json_is_string(value) ? g_strdup(json_string_value(value)) : json_to_text(value);
        gboolean hidden = field->private || text_holds_token(text);
        g_autofree char *shown = printable_cut(hidden ? "(not recorded)" : text, LONGEST_VALUE);
        json_object_set_new(kept, field->name, json_string(shown));
    }
    return kept;
}

gboolean audit_begin(Store *store, const Operation *operation, const Caller *caller, const json_t *input,
                     gint64 *entry, GError **error)
{
    g_autoptr(json_t) kept = recordable(operation, input);
    return audit_add(store, caller->name, operation->name, kept, entry, error);
}
