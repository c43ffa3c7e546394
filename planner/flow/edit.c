#include "planner/flow/edit.h"

#include <string.h>

#include "core/error.h"
#include "planner/flow/file.h"
#include "planner/flow/format1.h"
#include "planner/flow/parse.h"
#include "planner/flow/values.h"

/* The file's text, read afresh after each change. */
typedef struct {
    GString *text;
    const char *newline;
    Yaml *yaml;
} Draft;

typedef struct {
    const Node *key, *value;
} Pair;

static gsize offset_of(const Draft *draft, Position position)
{
    const char *at = draft->text->str + (g_str_has_prefix(draft->text->str, "\xef\xbb\xbf") ? 3 : 0);
    for (guint line = 1; line < position.line && *at; at++)
        line += *at == '\n';
    for (guint column = 1; column < position.column && *at; column++)
        at = g_utf8_next_char(at);
    return at - draft->text->str;
}

static Pair find_pair(const Node *map, const char *name, gsize length)
{
    FOR_EACH(Node, key, map->keys)
        if (key_matches(key->text, name, length))
            return (Pair){key, map->values->pdata[key_index]};
    return (Pair){0};
}

/* The end of the line on which a value's last text stands, before its line break. */
static gsize end_of_lines(const Draft *draft, const Node *node)
{
    while (node->values && node->values->len && !node->inlined)
        node = node->values->pdata[node->values->len - 1];
    gsize end = offset_of(draft, node->end);
    if (node->end.column == 1 && end > 0)
        return end - strlen(draft->newline);
    return end + strcspn(draft->text->str + end, "\r\n");
}

static gboolean splice(Draft *draft, gsize start, gsize end, const char *text)
{
    g_string_erase(draft->text, (gssize)start, (gssize)(end > start ? end - start : 0));
    g_string_insert(draft->text, (gssize)start, text);
    g_clear_pointer(&draft->yaml, yaml_free);
    draft->yaml = yaml_read(draft->text->str, draft->text->len, &(Position){0}, NULL);
    return draft->yaml && draft->yaml->root->kind == NODE_MAP;
}

static gboolean replace_value(Draft *draft, const Node *value, const char *text)
{
    gsize start = offset_of(draft, value->start), end = offset_of(draft, value->end);
    g_autofree char *spaced = g_strconcat(start == end ? " " : "", text, NULL);
    return splice(draft, start, end, spaced);
}

static gboolean add_pair(Draft *draft, const Node *map, const char *key, const char *value)
{
    if (map->inlined) {
        gsize at = offset_of(draft, map->start);
        at += strcspn(draft->text->str + at, "{") + 1;
        at += strspn(draft->text->str + at, " ");
        g_autofree char *text = g_strdup_printf("%s: %s%s", key, value, map->keys->len ? ", " : "");
        return splice(draft, at, at, text);
    }
    int indent = (int)((Node *)map->keys->pdata[0])->start.column - 1;
    g_autofree char *text = g_strdup_printf("%s%*s%s:%s%s", draft->newline, indent, "", key,
                                            strchr("\r\n", *value) ? "" : " ", value);
    gsize at = end_of_lines(draft, map);
    return splice(draft, at, at, text);
}

static gboolean set_field(Draft *draft, const char *path, const char *value)
{
    const Node *root = draft->yaml->root;
    g_autofree char *group_name = g_strndup(path, strcspn(path, "."));
    const char *name = path + strlen(group_name) + 1;
    Pair group = find_pair(root, group_name, strlen(group_name));
    g_autofree char *inlined = g_strdup_printf("{ %s: %s }", name, value);
    if (!group.key) {
        g_autofree char *block = g_strdup_printf("%s  %s: %s", draft->newline, name, value);
        return add_pair(draft, root, group_name, root->inlined ? inlined : block);
    }
    if (group.value->kind == NODE_MAP) {
        Pair pair = find_pair(group.value, name, strlen(name));
        return pair.key ? replace_value(draft, pair.value, value) : add_pair(draft, group.value, name, value);
    }
    if (g_strcmp0(field_shorthand(group_name), path) == 0)
        return replace_value(draft, group.value, value);
    if (group.value->kind == NODE_NULL)
        return replace_value(draft, group.value, inlined);
    g_autofree char *both = g_strdup_printf("{ cron: \"%s\", %s: %s }", group.value->text, name, value);
    return replace_value(draft, group.value, both);
}

static char *spell(const json_t *value)
{
    if (json_is_boolean(value))
        return g_strdup(json_is_true(value) ? "on" : "off");
    const char *text = json_string_value(value);
    gboolean plain =
        text && g_ascii_isalpha(*text) && !text[strspn(text, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_/")];
    return plain ? g_strdup(text) : json_to_text(value);
}

static gboolean set_value(Draft *draft, const char *path, const json_t *value)
{
    g_autofree char *text = spell(value);
    return set_field(draft, path, text);
}

/* Writes a format 1 block's meaning in format 2, and removes it. */
static gboolean convert_block(Draft *draft, const char *block, const Flow *flow)
{
    if (!find_pair(draft->yaml->root, block, strlen(block)).key || draft->yaml->root->inlined)
        return TRUE;
    const char *path;
    json_t *value;
    json_object_foreach((json_t *)flow, path, value)
        if (g_strcmp0(format1_block_of(path), block) == 0 && !set_value(draft, path, value))
            return FALSE;
    Pair pair = find_pair(draft->yaml->root, block, strlen(block));
    if (!pair.key || !pair.value)
        return FALSE;
    gsize end = MIN(draft->text->len, end_of_lines(draft, pair.value) + strlen(draft->newline));
    return splice(draft, offset_of(draft, pair.key->start), end, "");
}

static Flow *read_flow(const char *bytes, gsize length, GError **error)
{
    g_autoptr(FlowFile) file = flow_file_new("flows/edited.yml", "");
    flow_file_read(file, bytes, length);
    const json_t *problem = json_array_get(file->problems, 0);
    if (problem)
        return fail_null(error, ERROR_INVALID, "line %d: %s", (int)json_int(problem, "line"),
                         json_text(problem, "reason"));
    return json_incref(file->flow);
}

/* The flow that the changes ask for, read by the same rules as any file. */
static Flow *wanted_flow(const Flow *flow, const json_t *changes, GError **error)
{
    g_autoptr(json_t) wanted = json_copy((json_t *)flow);
    const char *path;
    json_t *text;
    json_object_foreach((json_t *)changes, path, text) {
        g_autoptr(FlowFile) file = flow_file_new("flows/edited.yml", "");
        const Field *field = field_get(FLOW_FIELDS, path);
        g_autoptr(json_t) fallback = field_value(field, NULL);
        g_autoptr(json_t) value =
            value_read(file, field, &(Node){.kind = NODE_SCALAR, .text = (char *)json_string_value(text)});
        if (!value)
            return fail_null(error, ERROR_INVALID, "%s",
                             file->problems ? json_text(json_array_get(file->problems, 0), "reason")
                                            : "a value is blank");
        if (json_equal(value, fallback))
            json_object_del(wanted, path);
        else
            json_object_set(wanted, path, value);
    }
    return g_steal_pointer(&wanted);
}

static gboolean apply_changes(Draft *draft, const Flow *flow, const Flow *wanted, const json_t *changes)
{
    const char *path;
    json_t *text;
    json_object_foreach((json_t *)changes, path, text) {
        const Field *field = field_get(FLOW_FIELDS, path);
        g_autoptr(json_t) before = field_value(field, flow);
        g_autoptr(json_t) after = field_value(field, wanted);
        if (json_equal(before, after))
            continue;
        gboolean is_trigger = field->effect != FIELD_EFFECT_RECORDED;
        if ((is_trigger && !convert_block(draft, format1_block_of(path), flow)) ||
            !set_value(draft, path, after))
            return FALSE;
    }
    return TRUE;
}

char *flow_edit(const char *bytes, gsize length, const json_t *changes, GError **error)
{
    g_autoptr(json_t) flow = read_flow(bytes, length, error);
    if (!flow) {
        fail_context(error, "mend the file first");
        return NULL;
    }
    g_autoptr(json_t) wanted = wanted_flow(flow, changes, error);
    if (!wanted)
        return NULL;
    g_autoptr(GString) text = g_string_new_len(bytes, (gssize)length);
    Draft draft = {text, strstr(text->str, "\r\n") ? "\r\n" : "\n", NULL};
    gboolean ok = g_utf8_validate_len(bytes, length, NULL) && splice(&draft, 0, 0, "") &&
                  apply_changes(&draft, flow, wanted, changes);
    g_clear_pointer(&draft.yaml, yaml_free);
    /* Anchors, merges and odd layouts can make a textual edit mean something else, so the result is checked.
     */
    g_autoptr(json_t) result = ok ? read_flow(text->str, text->len, NULL) : NULL;
    if (!json_equal(result, wanted))
        return fail_null(
            error, ERROR_INVALID,
            "the file's layout or anchors keep that key from being changed alone; edit it by hand");
    return g_strdup(text->str);
}
