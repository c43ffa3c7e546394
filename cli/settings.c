#include "cli/settings.h"

#include "cli/input.h"

static const json_t *find_field(const json_t *fields, const char *name)
{
    FOR_EACH_JSON(field, fields)
        if (g_str_equal(json_text(field, "name"), name))
            return field;
    return NULL;
}

/* `name` and `given` are the parts before and after the `=`, and are NULL when missing. */
typedef char *(*ValueReader)(const json_t *fields, const char *name, const char *given, GError **error);

/* Of --set NAME=VALUE. */
static char *plain_value(const json_t *fields, const char *name, const char *value, GError **error)
{
    if (!value)
        return fail_null(error, ERROR_INVALID, "write it as --set NAME=VALUE");
    if (*value && json_flag(find_field(fields, name), "secret"))
        return fail_null(error, ERROR_INVALID,
                         "`%s` is a secret, and other users can read arguments;"
                         " type it at the prompt, pipe it in, or use --secret %s=FILE",
                         name, name);
    return g_strdup(value);
}

/* Of --secret NAME or --secret NAME=FILE. */
static char *secret_value(const json_t *fields, const char *name, const char *file, GError **error)
{
    if (!file) {
        if (!name || !find_field(fields, name))
            return fail_null(error, ERROR_INVALID, "write it as --secret NAME or --secret NAME=FILE");
        return read_secret(name, error);
    }
    if (!g_str_equal(file, "-") && !g_file_test(file, G_FILE_TEST_EXISTS))
        return fail_null(error, ERROR_INVALID,
                         "--secret %s= names no file; it takes a file's path, not the secret", name);
    return read_text(file, error);
}

static gboolean add_pairs(json_t *config, const json_t *pairs, const json_t *fields, ValueReader read_value,
                          GError **error)
{
    FOR_EACH_JSON(pair, pairs) {
        g_auto(GStrv) parts = g_strsplit(json_string_value(pair), "=", 2);
        g_autofree char *value = read_value(fields, parts[0], parts[0] ? parts[1] : NULL, error);
        if (!value)
            return FALSE;
        json_object_set_new(config, parts[0], json_from_text(value));
    }
    return TRUE;
}

gboolean read_settings(const Arguments *arguments, const json_t *fields, json_t *config, GError **error)
{
    return add_pairs(config, json_object_get(arguments->flags, "set"), fields, plain_value, error) &&
           add_pairs(config, json_object_get(arguments->flags, "secret"), fields, secret_value, error);
}

gboolean ask_for_secrets(json_t *config, const json_t *fields, GError **error)
{
    FOR_EACH_JSON(field, fields) {
        const char *name = json_text(field, "name");
        if (!json_flag(field, "required") || !json_flag(field, "secret") || json_object_get(config, name))
            continue;
        g_autofree char *prompt = g_strdup_printf("%s (%s)", name, json_text(field, "description"));
        g_autofree char *value = read_secret(prompt, error);
        if (!value)
            return FALSE;
        json_object_set_new(config, name, json_from_text(value));
    }
    return TRUE;
}
