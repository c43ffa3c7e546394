#include "core/yaml.h"

#include <yaml.h>

#include "core/error.h"

typedef struct {
    yaml_parser_t parser;
    yaml_event_t event;
    const char *bytes;
    gsize length;
    Yaml *yaml;
    json_t *anchors; /* name to index in yaml->nodes; jansson's hash is seeded, GLib's is not */
    Position *where;
} YamlReader;

static Node *read_node(YamlReader *reader, guint depth, GError **error);

static Position position_of(yaml_mark_t place)
{
    return (Position){place.line + 1, place.column + 1};
}

static const char *hint_for(const YamlReader *reader)
{
    const yaml_parser_t *parser = &reader->parser;
    if (parser->error == YAML_READER_ERROR)
        return "; save the file as UTF-8 text";
    if (parser->context && strstr(parser->context, "alias"))
        return "; put quotes around a value that starts with *, such as a cron";
    if (reader->length >= 3 && memcmp(reader->bytes, "```", 3) == 0)
        return "; remove the ``` lines that came along from Markdown";
    if (strstr(parser->problem, "tab") || strstr(parser->problem, "cannot start any token"))
        return "; indent with spaces, not tabs, and put quotes around a value that starts with @, % or `";
    if (memmem(reader->bytes, reader->length, "\xc2\xa0", 2))
        return "; the file holds a non-breaking space, which YAML does not take for a space";
    if (parser->context && strstr(parser->context, "flow") && memmem(reader->bytes, reader->length, "${", 2))
        return "; put quotes around a ${NAME} that stands between brackets";
    return "; check the indentation, quotes and brackets here and just above";
}

static gboolean advance(YamlReader *reader, GError **error)
{
    yaml_parser_t *parser = &reader->parser;
    yaml_event_delete(&reader->event);
    if (yaml_parser_parse(parser, &reader->event)) {
        *reader->where = position_of(reader->event.start_mark);
        return TRUE;
    }
    gboolean stray_line = parser->context && strstr(parser->context, "simple key");
    *reader->where = position_of(stray_line ? parser->context_mark : parser->problem_mark);
    if (parser->error == YAML_READER_ERROR)
        for (gsize i = 0; i < parser->problem_offset; i++)
            reader->where->line += reader->bytes[i] == '\n';
    return fail_as(error, ERROR_INVALID, "not valid YAML: %s%s", parser->problem, hint_for(reader));
}

static void node_free(gpointer data)
{
    Node *node = data;
    g_free(node->text);
    g_clear_pointer(&node->keys, g_ptr_array_unref);
    g_clear_pointer(&node->values, g_ptr_array_unref);
    g_free(node);
}

static Node *node_new(const YamlReader *reader, NodeKind kind, const char *text)
{
    Node *node = g_new0(Node, 1);
    node->kind = kind;
    node->text = g_strdup(text);
    node->start = position_of(reader->event.start_mark);
    node->end = position_of(reader->event.end_mark);
    node->weight = 1 + strlen(text);
    node->keys = kind == NODE_MAP ? g_ptr_array_new() : NULL;
    node->values = kind == NODE_MAP || kind == NODE_LIST ? g_ptr_array_new() : NULL;
    return node;
}

/* A node gets its anchor only when it is whole, so it cannot hold itself. */
static Node *keep(YamlReader *reader, Node *node, const char *anchor)
{
    node->anchored = anchor != NULL;
    if (anchor)
        json_object_set_new(reader->anchors, anchor, json_integer(reader->yaml->nodes->len));
    g_ptr_array_add(reader->yaml->nodes, node);
    return node;
}

static Node *read_scalar(YamlReader *reader, GError **error)
{
    const char *text = (const char *)reader->event.data.scalar.value;
    if (strlen(text) != reader->event.data.scalar.length)
        return fail_null(error, ERROR_INVALID, "a value holds a NUL character; remove it");
    gboolean plain = reader->event.data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
    gboolean null = plain && (!*text || g_str_equal(text, "~") || g_ascii_strcasecmp(text, "null") == 0);
    Node *node = node_new(reader, null ? NODE_NULL : NODE_SCALAR, null ? "" : text);
    node->plain = plain;
    return keep(reader, node, (const char *)reader->event.data.scalar.anchor);
}

static Node *read_alias(const YamlReader *reader, GError **error)
{
    const char *name = (const char *)reader->event.data.alias.anchor;
    json_t *index = json_object_get(reader->anchors, name);
    if (!index)
        return fail_null(error, ERROR_INVALID,
                         "this alias names no earlier anchor; if it is a value, put quotes around it");
    return reader->yaml->nodes->pdata[json_integer_value(index)];
}

static Node *read_child(YamlReader *reader, Node *parent, guint depth, GError **error)
{
    Node *child = read_node(reader, depth + 1, error);
    if (!child)
        return NULL;
    parent->weight += child->weight;
    parent->height = MAX(parent->height, child->height + 1);
    if (parent->weight > YAML_MAX_EXPANDED || parent->height > YAML_MAX_DEPTH)
        return fail_null(error, ERROR_INVALID, "aliases expand past 4 MiB or %d levels; write it out plainly",
                         YAML_MAX_DEPTH);
    return child;
}

static gboolean merge(Node *map, const Node *from, json_t *present, GError **error)
{
    if (from->kind == NODE_LIST) {
        FOR_EACH(Node, item, from->values)
            if (!merge(map, item, present, error))
                return FALSE;
        return TRUE;
    }
    if (from->kind != NODE_MAP)
        return fail_as(error, ERROR_INVALID, "`<<` takes a map or a list of maps, such as `<<: *defaults`");
    FOR_EACH(Node, key, from->keys) {
        if (json_object_get(present, key->text))
            continue;
        json_object_set_new(present, key->text, json_true());
        g_ptr_array_add(map->keys, key);
        g_ptr_array_add(map->values, from->values->pdata[key_index]);
    }
    return TRUE;
}

static gboolean merge_all(Node *map, const GPtrArray *sources, GError **error)
{
    g_autoptr(json_t) present = json_object();
    FOR_EACH(Node, key, map->keys)
        json_object_set_new(present, key->text, json_true());
    FOR_EACH(Node, source, sources)
        if (!merge(map, source, present, error))
            return FALSE;
    return TRUE;
}

static gboolean read_pairs(YamlReader *reader, Node *map, guint depth, GError **error)
{
    g_autoptr(GPtrArray) merged = g_ptr_array_new();
    while (advance(reader, error)) {
        if (reader->event.type == YAML_MAPPING_END_EVENT)
            return merged->len == 0 || merge_all(map, merged, error);
        Node *key = read_child(reader, map, depth, error);
        if (key && key->values) {
            *reader->where = key->start;
            return fail_as(error, ERROR_INVALID,
                           "a key must be plain text; put quotes around a value that starts with {{");
        }
        Node *value = key && advance(reader, error) ? read_child(reader, map, depth, error) : NULL;
        if (!value)
            return FALSE;
        if (key->plain && g_str_equal(key->text, "<<")) {
            g_ptr_array_add(merged, value);
        } else {
            g_ptr_array_add(map->keys, key);
            g_ptr_array_add(map->values, value);
        }
    }
    return FALSE;
}

static gboolean read_items(YamlReader *reader, Node *list, guint depth, GError **error)
{
    while (advance(reader, error)) {
        if (reader->event.type == YAML_SEQUENCE_END_EVENT)
            return TRUE;
        Node *item = read_child(reader, list, depth, error);
        if (!item)
            return FALSE;
        g_ptr_array_add(list->values, item);
    }
    return FALSE;
}

static Node *read_collection(YamlReader *reader, guint depth, GError **error)
{
    const yaml_event_t *event = &reader->event;
    gboolean is_map = event->type == YAML_MAPPING_START_EVENT;
    g_autofree char *anchor =
        g_strdup((char *)(is_map ? event->data.mapping_start.anchor : event->data.sequence_start.anchor));
    Node *node = node_new(reader, is_map ? NODE_MAP : NODE_LIST, "");
    node->inlined = is_map ? event->data.mapping_start.style == YAML_FLOW_MAPPING_STYLE
                           : event->data.sequence_start.style == YAML_FLOW_SEQUENCE_STYLE;
    gboolean ok = (is_map ? read_pairs : read_items)(reader, node, depth, error);
    node->end = position_of(event->end_mark);
    keep(reader, node, anchor);
    return ok ? node : NULL;
}

static Node *read_node(YamlReader *reader, guint depth, GError **error)
{
    if (depth > YAML_MAX_DEPTH)
        return fail_null(error, ERROR_INVALID, "nested more than %d levels deep; flatten it", YAML_MAX_DEPTH);
    if (reader->event.type == YAML_SCALAR_EVENT)
        return read_scalar(reader, error);
    if (reader->event.type == YAML_ALIAS_EVENT)
        return read_alias(reader, error);
    return read_collection(reader, depth, error);
}

static gboolean read_stream(YamlReader *reader, GError **error)
{
    Yaml *yaml = reader->yaml;
    yaml->root = keep(reader, node_new(reader, NODE_NULL, ""), NULL);
    while (advance(reader, error)) {
        if (reader->event.type == YAML_STREAM_END_EVENT)
            return TRUE;
        if (reader->event.type != YAML_DOCUMENT_START_EVENT)
            continue;
        Position start = *reader->where;
        Node *root = advance(reader, error) ? read_node(reader, 0, error) : NULL;
        if (!root)
            return FALSE;
        if (root->kind != NODE_NULL && yaml->root->kind != NODE_NULL) {
            *reader->where = start;
            return fail_as(error, ERROR_INVALID, "a second YAML document starts here; keep one to a file");
        }
        if (root->kind != NODE_NULL)
            yaml->root = root;
    }
    return FALSE;
}

Yaml *yaml_read(const char *bytes, gsize length, Position *where, GError **error)
{
    *where = (Position){1, 1};
    if (length > YAML_MAX_BYTES)
        return fail_null(error, ERROR_INVALID, YAML_TOO_LARGE);
    g_autoptr(Yaml) yaml = g_new0(Yaml, 1);
    yaml->nodes = g_ptr_array_new_with_free_func(node_free);
    g_autoptr(json_t) anchors = json_object();
    YamlReader reader = {.bytes = bytes, .length = length, .yaml = yaml, .anchors = anchors, .where = where};
    yaml_parser_initialize(&reader.parser);
    yaml_parser_set_input_string(&reader.parser, (const guchar *)(length ? bytes : ""), length);
    gboolean ok = read_stream(&reader, error);
    yaml_event_delete(&reader.event);
    yaml_parser_delete(&reader.parser);
    return ok ? g_steal_pointer(&yaml) : NULL;
}

void yaml_free(Yaml *yaml)
{
    g_ptr_array_unref(yaml->nodes);
    g_free(yaml);
}

Node *node_get(const Node *map, const char *key)
{
    if (!map)
        return NULL;
    FOR_EACH(Node, name, map->keys)
        if (g_ascii_strcasecmp(name->text, key) == 0)
            return map->values->pdata[name_index];
    return NULL;
}

gboolean node_to_flag(const Node *node, gboolean *flag)
{
    return text_to_flag(node->text, flag);
}

gboolean text_to_flag(const char *text, gboolean *flag)
{
    static const char *const words[] = {"off", "on", "false", "true", "no", "yes", "0", "1"};
    g_autofree char *word = g_strstrip(g_strdup(text));
    for (guint i = 0; i < G_N_ELEMENTS(words); i++) {
        if (g_ascii_strcasecmp(word, words[i]) == 0) {
            *flag = i % 2;
            return TRUE;
        }
    }
    return FALSE;
}

static json_t *scalar_to_json(const Node *node)
{
    if (!node->plain)
        return json_string(node->text);
    g_autofree char *lower = g_ascii_strdown(node->text, -1);
    g_autoptr(json_t) typed = json_loads(lower, JSON_DECODE_ANY, NULL);
    return json_is_integer(typed) || json_is_boolean(typed) ? g_steal_pointer(&typed)
                                                            : json_string(node->text);
}

json_t *node_to_json(const Node *node)
{
    if (node->kind == NODE_NULL)
        return json_null();
    if (node->kind == NODE_SCALAR)
        return scalar_to_json(node);
    json_t *out = node->kind == NODE_MAP ? json_object() : json_array();
    FOR_EACH(Node, value, node->values) {
        if (node->kind == NODE_MAP)
            json_object_set_new(out, ((Node *)node->keys->pdata[value_index])->text, node_to_json(value));
        else
            json_array_append_new(out, node_to_json(value));
    }
    return out;
}
