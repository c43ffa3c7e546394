#include "core/members.h"

void member_set_text(char **member, const char *text)
{
    char *copy = g_strdup(text);
    g_free(*member);
    *member = copy;
}

void member_set_json(json_t **member, json_t *value)
{
    json_decref(*member);
    *member = json_is_null(value) ? NULL : value;
}

void members_read(gpointer object, const Member *members, const json_t *stored)
{
    for (const Member *member = members; member && member->key; member++) {
        gpointer place = (char *)object + member->offset;
        if (member->kind == MEMBER_TEXT)
            member_set_text(place, json_text(stored, member->key));
        else if (member->kind == MEMBER_JSON)
            member_set_json(place, json_incref(json_object_get(stored, member->key)));
        else if (member->kind == MEMBER_FLAG)
            *(gboolean *)place = json_flag(stored, member->key);
        else
            *(gint64 *)place = json_int(stored, member->key);
    }
}

/* What to store for the member; NULL if it is unchanged. */
static json_t *change_of(gconstpointer place, const Member *member, const json_t *stored)
{
    if (member->kind == MEMBER_TEXT) {
        const char *text = *(char *const *)place;
        return g_strcmp0(text, json_text(stored, member->key)) == 0 ? NULL : json_from_text(text);
    }
    if (member->kind == MEMBER_JSON) {
        json_t *value = *(json_t *const *)place, *before = json_object_get(stored, member->key);
        value = value ? value : json_null();
        return json_equal(value, before ? before : json_null()) ? NULL : json_incref(value);
    }
    if (member->kind == MEMBER_FLAG) {
        gboolean flag = *(const gboolean *)place != FALSE;
        return flag == json_flag(stored, member->key) ? NULL : json_boolean(flag);
    }
    gint64 number = *(const gint64 *)place;
    if (number == json_int(stored, member->key))
        return NULL;
    return number == 0 && member->kind == MEMBER_OPTIONAL ? json_null() : json_integer(number);
}

void members_diff(gconstpointer object, const Member *members, const json_t *stored, json_t *changes)
{
    for (const Member *member = members; member && member->key; member++) {
        json_t *change = change_of((const char *)object + member->offset, member, stored);
        if (change)
            json_object_set_new(changes, member->key, change);
    }
}
