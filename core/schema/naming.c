#include "core/schema/naming.h"

#include <string.h>

#include "core/digest.h"

enum { HASH_DIGITS = 8 };

char *name_distinct(const char *name, const char *identity, gsize longest)
{
    g_autofree char *hash = digest_hex(identity, HASH_DIGITS);
    const char *end;
    g_utf8_validate_len(name, MIN(strlen(name), longest - HASH_DIGITS - 1), &end);
    return g_strdup_printf("%.*s_%s", (int)(end - name), name, hash);
}

char *name_fit(const char *name, gsize longest)
{
    return strlen(name) <= longest ? g_strdup(name) : name_distinct(name, name, longest);
}

char *name_for_latest(const char *table, const char *identity, gsize longest)
{
    g_autofree char *plain = g_strconcat(table, "_latest", NULL);
    return identity ? name_distinct(plain, identity, longest) : name_fit(plain, longest);
}

static void append_snake_case(GString *out, const char *text)
{
    for (const char *at = text; *at; at++) {
        if (at > text && g_ascii_isupper(*at) && (g_ascii_islower(at[-1]) || g_ascii_isdigit(at[-1])))
            g_string_append_c(out, '_');
        g_string_append_c(out, g_ascii_tolower(*at));
    }
}

char *name_for_table(const char *entity, const char *default_schema, const char *prefix, gsize longest)
{
    g_autoptr(GString) name = g_string_new(NULL);
    if (prefix)
        g_string_append_printf(name, "%s_", prefix);
    const char *colon = strchr(entity, ':'), *dot = strchr(entity, '.');
    if (default_schema && g_str_has_prefix(entity, default_schema) && entity[strlen(default_schema)] == '.') {
        g_string_append(name, entity + strlen(default_schema) + 1);
    } else if (dot) {
        g_string_append_printf(name, "%.*s_%s", (int)(dot - entity), entity, dot + 1);
    } else if (colon) {
        append_snake_case(name, colon + 1);
        g_string_append_printf(name, "_%.*s", (int)(colon - entity), entity);
    } else {
        g_string_append(name, entity);
    }
    return name_fit(name->str, longest);
}

static gboolean is_free(const char *name, const json_t *taken, const NameRules *rules)
{
    static const char *const metadata[] = {COLUMN_SYNCED_AT, COLUMN_DELETED_AT, COLUMN_VERSION,
                                           COLUMN_SNAPSHOT, NULL};
    return *name && strlen(name) <= rules->longest && !json_object_get(taken, name) &&
           !g_strv_contains(metadata, name) && !g_strv_contains(rules->reserved, name);
}

static void assign(json_t *names, json_t *taken, const char *field, const NameRules *rules)
{
    g_autofree char *name = g_strdelimit(g_utf8_make_valid(field, -1), ".", '_');
    for (guint attempt = 0; !is_free(name, taken, rules); attempt++) {
        g_autofree char *before = name;
        name = name_distinct(before, attempt ? before : field, rules->longest);
    }
    json_object_set_new(taken, name, json_true());
    json_object_set_new_nocheck(names, field, json_string(name));
}

void names_assign(json_t *names, const Schema *schema, const NameRules *rules)
{
    g_autoptr(json_t) taken = json_object();
    const char *field;
    json_t *name;
    json_object_foreach(names, field, name)
        json_object_set_new(taken, json_string_value(name), json_true());
    /* Fields that can keep their own name choose first. */
    for (int dotted = 0; dotted < 2; dotted++)
        FOR_EACH(Column, column, schema->columns)
            if (!json_object_get(names, column->name) && (dotted || !strchr(column->name, '.')))
                assign(names, taken, column->name, rules);
}
