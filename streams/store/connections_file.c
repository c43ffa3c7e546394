#include "streams/store/connections_file.h"

#include <string.h>

#include "core/yaml.h"
#include "streams/store/connections.h"

/* Errors here name keys and lines, never values: any of them may be a secret. */
static gboolean fail_at(const Node *node, GError **error)
{
    return fail_context(error, "line %u", node->start.line);
}

static json_t *expand(const Node *node, GError **error)
{
    if (node->values)
        return fail_null(error, ERROR_INVALID, "expected one value; put quotes around it");
    if (*node->text == '$' && node->text[1] && !node->text[1 + strspn(node->text + 1, G_CSET_A_2_Z "_")])
        return fail_null(error, ERROR_INVALID, "an environment variable is written with braces, as ${NAME}");
    g_autoptr(GString) out = g_string_new(NULL);
    const char *at = node->text;
    for (const char *open; (open = strstr(at, "${"));) {
        gboolean escaped = open > at && open[-1] == '$';
        g_string_append_len(out, at, open - at);
        at = open + 1;
        if (escaped)
            continue;
        gsize length = strspn(open + 2, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "_");
        if (length == 0 || open[2 + length] != '}')
            return fail_null(error, ERROR_INVALID,
                             "`${` starts no ${NAME}; write `$${` to mean those characters");
        g_autofree char *name = g_strndup(open + 2, length);
        if (!g_getenv(name))
            return fail_null(error, ERROR_INVALID, "the environment variable %s is not set", name);
        g_string_append(out, g_getenv(name));
        at = open + length + 3;
    }
    return json_from_text(g_strstrip(g_string_append(out, at)->str));
}

/* A map of texts, in which `config` is again such a map. Keys are taken in any case. */
static json_t *read_map(const Node *map, gboolean is_entry, GError **error)
{
    static const char *const entry_keys[] = {"name", "id", "connector", "description", "config", NULL};
    if (map->kind == NODE_SCALAR || map->kind == NODE_LIST) {
        fail_as(error, ERROR_INVALID, "expected keys, such as `%s`", is_entry ? "name:" : "url:");
        fail_at(map, error);
        return NULL;
    }
    g_autoptr(json_t) values = json_object();
    FOR_EACH(const Node, key, map->keys) {
        g_autofree char *name = g_ascii_strdown(key->text, -1);
        const Node *node = map->values->pdata[key_index];
        gboolean is_config = is_entry && g_str_equal(name, "config");
        json_t *value = NULL;
        if (json_object_get(values, name))
            fail_as(error, ERROR_INVALID, "`%s` is set twice; keep one", name);
        else if (is_entry && !g_strv_contains(entry_keys, name))
            fail_as(error, ERROR_INVALID,
                    "unknown key; the keys are name, id, connector, description and config");
        else
            value = is_config ? read_map(node, FALSE, error) : expand(node, error);
        if (!value && !is_config)
            fail_at(key, error);
        if (!value)
            return NULL;
        json_object_set_new(values, name, value);
    }
    return g_steal_pointer(&values);
}

static ConnectionSpec spec_of(const json_t *entry)
{
    return (ConnectionSpec){json_text(entry, "id"),
                            json_text(entry, "name"),
                            json_text(entry, "connector"),
                            json_text(entry, "description"),
                            json_object_get(entry, "config"),
                            FALSE,
                            .from_environment = json_object_get(entry, "from_environment"),
                            .is_vouched_for = TRUE};
}

static json_t *settings_from_environment(const Node *entry)
{
    json_t *names = json_array();
    FOR_EACH(const Node, key, entry->keys) {
        if (g_ascii_strcasecmp(key->text, "config") != 0)
            continue;
        const Node *config = entry->values->pdata[key_index];
        FOR_EACH(const Node, setting, config->keys) {
            g_autofree char *name = g_ascii_strdown(setting->text, -1);
            if (strstr(((const Node *)config->values->pdata[setting_index])->text, "${"))
                json_array_append_new(names, json_string(name));
        }
    }
    return names;
}

/* Notes the id in `ids`, unless it is taken. */
static gboolean claim_id(const json_t *entries, json_t *ids, const ConnectionSpec *spec)
{
    if (json_object_get(ids, spec->name))
        return FALSE;
    return !spec->id || (!json_object_get(entries, spec->id) && !json_object_get(ids, spec->id) &&
                         json_object_set_new(ids, spec->id, json_true()) == 0);
}

static gboolean add_entry(Store *store, json_t *entries, json_t *ids, const Node *node, GError **error)
{
    g_autoptr(json_t) entry = read_map(node, TRUE, error);
    if (!entry)
        return FALSE;
    if (!json_object_get(entry, "config"))
        json_object_set_new(entry, "config", json_object());
    json_object_set_new(entry, "from_environment", settings_from_environment(node));
    ConnectionSpec spec = spec_of(entry);
    if (!spec.name || !spec.connector)
        fail_as(error, ERROR_INVALID, "a connection needs `name` and `connector`");
    else if (json_object_get(entries, spec.name))
        fail_as(error, ERROR_INVALID, "connection `%s` is listed twice; keep one", spec.name);
    else if (!claim_id(entries, ids, &spec))
        fail_as(error, ERROR_INVALID, "connection `%s` shares an id with an earlier one; give each its own",
                spec.name);
    else if (connection_check_spec(store, &spec, error))
        return json_object_set(entries, spec.name, entry) == 0;
    return fail_at(node, error);
}

json_t *connections_file_read(Store *store, const char *text, gsize length, GError **error)
{
    Position where;
    g_autoptr(Yaml) yaml = yaml_read(text, length, &where, error);
    if (!yaml) {
        fail_context(error, "line %u", where.line);
        return NULL;
    }
    const Node *list = NULL;
    FOR_EACH(const Node, key, yaml->root->keys) {
        if (!list && g_ascii_strcasecmp(key->text, "connections") == 0)
            list = yaml->root->values->pdata[key_index];
        else if (g_ascii_strncasecmp(key->text, "x-", 2) != 0)
            return fail_null(error, ERROR_INVALID, "line %u: the file holds one key, `connections`",
                             key->start.line);
    }
    if (!list || (list->kind != NODE_LIST && list->kind != NODE_NULL))
        return fail_null(error, ERROR_INVALID,
                         "expected `connections:` and under it a list, each item with `- name:`");
    g_autoptr(json_t) entries = json_object();
    g_autoptr(json_t) ids = json_object();
    FOR_EACH(const Node, node, list->values)
        if (!add_entry(store, entries, ids, node, error))
            return NULL;
    return g_steal_pointer(&entries);
}

gboolean connections_file_apply(Store *store, const char *path, GError **error)
{
    g_autofree char *text = NULL;
    gsize length;
    g_autoptr(json_t) entries = g_file_get_contents(path, &text, &length, error)
                                    ? connections_file_read(store, text, length, error)
                                    : NULL;
    if (!entries)
        return fail_context(error, "%s", path);
    const char *name;
    json_t *entry;
    json_object_foreach(entries, name, entry) {
        ConnectionSpec spec = spec_of(entry);
        g_autoptr(json_t) saved = connection_save(store, &spec, TRUE, error);
        if (!saved)
            return fail_context(error, "%s: connection `%s`", path, name);
    }
    return TRUE;
}
