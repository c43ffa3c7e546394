/* The manifest of a connector that is a program. docs/connectors/programs.md says what each key means. */
#pragma once

#include "connectors/http/manifest.h"

typedef enum { SETTING_TEXT, SETTING_JSON } SettingType;

typedef struct {
    const char *name, *description, *fallback, *identifies;
    const char *at; /* its path in the program's config, when that is not its name */
    SettingType type;
    gboolean required, secret;
    gboolean single_use; /* the program spends it, and may get its successor */
} ProgramSetting;

/* A stream of a program that cannot list its own. */
typedef struct {
    const char *name;
    GStrv key;
    gboolean incremental;
} ListedStream;

typedef struct {
    const char *runtime, *name, *description;
    GStrv command;
    gint64 silence;
    GPtrArray *settings, *entities;
    GPtrArray *owned;
} Program;

/* `root` outlives the result. ERROR_INVALID at the first mistake, with *where at it. */
Program *program_read(const Node *root, Position *where, GError **error);
void program_free(Program *program);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Program, program_free)
