#include "connectors/exec/program.h"

#include "connectors/http/structs.h"
#include "core/error.h"
#include "core/setting.h"
#include "core/strv.h"

static const gint64 USUAL_SILENCE = 15 * G_TIME_SPAN_MINUTE;

static const char *setting_mistake(gpointer read, G_GNUC_UNUSED StructReader *reader)
{
    ProgramSetting *setting = read;
    if (!g_regex_match_simple("^[a-z][a-z0-9_]*$", setting->name, G_REGEX_DOLLAR_ENDONLY, 0))
        return "a setting's name is made of lower-case letters, digits and _; `at` gives the program another";
    setting->at = setting->at ? setting->at : setting->name;
    if (!g_regex_match_simple("^[^.]+(\\.[^.]+){0,15}$", setting->at, 0, 0))
        return "`at` is a path such as credentials.client_secret";
    setting->single_use |= g_regex_match_simple("refresh_?token$", setting->at, G_REGEX_CASELESS, 0);
    g_autoptr(json_t) parsed =
        setting->fallback ? json_loads(setting->fallback, JSON_DECODE_ANY, NULL) : NULL;
    return setting->type == SETTING_JSON && setting->fallback && !parsed
               ? "`default` must be JSON"
               : identifies_mistake(setting->identifies, setting->secret);
}

/* clang-format off */
static const StructType SETTING = {sizeof(ProgramSetting), KEYS(
    KEY(ProgramSetting, description, TAKES_TEXT, .required = TRUE),
    KEY(ProgramSetting, required, TAKES_FLAG),
    KEY(ProgramSetting, secret, TAKES_FLAG),
    KEY(ProgramSetting, identifies, TAKES_TEXT),
    KEY(ProgramSetting, single_use, TAKES_FLAG),
    KEY(ProgramSetting, type, TAKES_CHOICE, .choices = CHOICES("text", "json")),
    KEY(ProgramSetting, at, TAKES_TEXT),
    {.name = "default", .offset = offsetof(ProgramSetting, fallback), .takes = TAKES_TEXT}
), "description", setting_mistake};

static const StructType STREAM = {sizeof(ListedStream), KEYS(
    KEY(ListedStream, key, TAKES_TEMPLATES),
    KEY(ListedStream, incremental, TAKES_FLAG)
), NULL, NULL};

static const StructType PROGRAM = {sizeof(Program), KEYS(
    KEY(Program, runtime, TAKES_TEXT, .required = TRUE),
    KEY(Program, name, TAKES_TEXT),
    KEY(Program, description, TAKES_TEXT, .required = TRUE),
    KEY(Program, command, TAKES_TEMPLATES, .required = TRUE),
    KEY(Program, silence, TAKES_DURATION),
    KEY(Program, settings, TAKES_NAMED, .struct_type = &SETTING),
    KEY(Program, entities, TAKES_NAMED, .struct_type = &STREAM)
), NULL, NULL};
/* clang-format on */

static gboolean check_whole(const Program *program, const Node *root, Position *where, GError **error)
{
    *where = node_get(root, "command")->start;
    if (strv_length(program->command) == 0 || strchr(program->command[0], ' '))
        return fail_as(error, ERROR_INVALID,
                       "`command` is a list of words, such as [python3, tap.py]; no shell splits it");
    if (!program->entities || g_ascii_strcasecmp(program->runtime, "singer") == 0)
        return TRUE;
    *where = node_get(root, "entities")->start;
    return fail_as(error, ERROR_INVALID, "an Airbyte program lists its own streams; remove `entities`");
}

Program *program_read(const Node *root, Position *where, GError **error)
{
    g_autoptr(Program) program = g_new0(Program, 1);
    program->owned = owned_new();
    g_autoptr(GPtrArray) offers = g_ptr_array_new();
    StructReader reader = {.owned = program->owned, .offers = offers, .where = where};
    if (!struct_read(&reader, &PROGRAM, root, program, error) || !check_whole(program, root, where, error))
        return NULL;
    program->silence = program->silence ? program->silence : USUAL_SILENCE;
    return g_steal_pointer(&program);
}

void program_free(Program *program)
{
    g_ptr_array_unref(program->owned);
    g_free(program);
}
