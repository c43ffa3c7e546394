/* A struct that is stored as a JSON object, described by a table of its members. */
#pragma once

#include "core/json.h"

/* A key that is absent or null reads as 0, FALSE or NULL. */
typedef enum {
    MEMBER_TEXT,     /* char *, owned */
    MEMBER_NUMBER,   /* gint64 */
    MEMBER_OPTIONAL, /* the same, where 0 is stored as null */
    MEMBER_FLAG,     /* gboolean */
    MEMBER_JSON,     /* json_t *, owned. It shares the stored value, so replace it and never change it */
} MemberKind;

/* A table of these ends in one with no key. */
typedef struct {
    const char *key;
    MemberKind kind;
    gsize offset;
} Member;

/* Sets every member. With a NULL `stored`, that frees them. */
void members_read(gpointer object, const Member *members, const json_t *stored);
/* Adds to `changes` the keys whose members are no longer what `stored` reads as. */
void members_diff(gconstpointer object, const Member *members, const json_t *stored, json_t *changes);

/* Replace a member's value: with a copy of the text, or with the JSON, which is taken. */
void member_set_text(char **member, const char *text);
void member_set_json(json_t **member, json_t *value);
