#include "core/setting.h"

#include "core/error.h"
#include "core/suggest.h"
#include "core/yaml.h"

const Setting *setting_find(const Setting *settings, const char *name)
{
    for (const Setting *setting = settings; setting->name; setting++)
        if (g_str_equal(setting->name, name))
            return setting;
    return NULL;
}

static gboolean fail_unknown(const Setting *settings, const char *name, GError **error)
{
    Suggestion suggestion = {.typed = name};
    g_autoptr(GString) known = g_string_new(NULL);
    for (const Setting *setting = settings; setting->name; setting++) {
        suggestion_offer(&suggestion, setting->name);
        g_string_append_printf(known, "%s%s", known->len ? ", " : "; the settings are ", setting->name);
    }
    /* A missing space or quote can turn part of a secret into a name, so only a near miss is repeated. */
    return suggestion.best ? fail_as(error, ERROR_INVALID, "unknown setting `%s`; did you mean `%s`?", name,
                                     suggestion.best)
                           : fail_as(error, ERROR_INVALID, "one of the settings is unknown%s", known->str);
}

gboolean settings_check(const Setting *settings, const json_t *config, gboolean may_lack_secrets,
                        GError **error)
{
    const char *name;
    json_t *value;
    json_object_foreach((json_t *)config, name, value) {
        if (!setting_find(settings, name))
            return fail_unknown(settings, name, error);
        if (!json_is_string(value))
            return fail_as(error, ERROR_INVALID, "setting `%s` must be text", name);
    }
    for (const Setting *setting = settings; setting->name; setting++) {
        const char *text = json_text(config, setting->name);
        if (setting->required && !(setting->secret && may_lack_secrets) && (!text || !*text))
            return fail_as(error, ERROR_INVALID, "setting `%s` is missing: %s", setting->name,
                           setting->description);
    }
    return TRUE;
}

json_t *settings_public(const Setting *settings, const json_t *config)
{
    json_t *shown = json_object();
    for (const Setting *setting = settings; setting->name; setting++)
        if (!setting->secret && json_text(config, setting->name))
            json_object_set_new(shown, setting->name, json_string(json_text(config, setting->name)));
    return shown;
}

json_t *settings_describe(const Setting *settings)
{
    json_t *list = json_array();
    for (const Setting *setting = settings; setting->name; setting++)
        json_array_append_new(list, json_pack("{ss ss sb sb}", "name", setting->name, "description",
                                              setting->description, "required", setting->required, "secret",
                                              setting->secret));
    return list;
}

gboolean settings_are_read_only(const json_t *config)
{
    gboolean flag;
    return json_text(config, "read_only") && text_to_flag(json_text(config, "read_only"), &flag) && flag;
}

const char *identifies_mistake(const char *said, gboolean secret)
{
    gboolean identifies = FALSE;
    if (said && !text_to_flag(said, &identifies))
        return "`identifies` is true or false";
    return identifies && secret ? "a secret setting cannot have `identifies`, since it must be free to change"
                                : NULL;
}

gboolean setting_identifies(const char *said, const char *name, gboolean required, gboolean secret)
{
    gboolean identifies;
    if (said && text_to_flag(said, &identifies))
        return identifies;
    return required && !secret &&
           !g_regex_match_simple("(^|_)(user|username|login|email|client_id|key_id|access_key|date)$", name,
                                 0, 0);
}
