/* weir manual: the command table as a manual page, as Markdown and as shell completions. */
#include <string.h>

#include "api/describe.h"
#include "cli/command.h"
#include "cli/output.h"
#include "connectors/http/page.h"

#define ABOUT                                                                                                \
    "Every client command takes --json, and finds the controller through WEIR_URL and WEIR_TOKEN, or else "  \
    "through the data folder. Exit status: 0 success; 1 failure, problems or held steps; 2 usage; with "     \
    "plan --detailed-exitcode, 3 for changes."

static char *flag_usage(const Flag *flag)
{
    return g_strjoin(" ", flag->name, flag->value, NULL);
}

static char *flag_meaning(const Flag *flag)
{
    return flag->fallback ? g_strdup_printf("%s (%s)", flag->doc, flag->fallback) : g_strdup(flag->doc);
}

static void write_markdown(GString *out, const GPtrArray *commands)
{
    g_string_append(out, "# Commands\n\nMade by `weir manual markdown`. " ABOUT "\n");
    FOR_EACH(const Command, command, commands) {
        g_string_append_printf(out, "\n## weir %s%s%s\n\n%s\n\n", command->name,
                               *command->arguments ? " " : "", command->arguments, command->summary);
        for (const Flag *flag = command->flags; flag && flag->name; flag++) {
            g_autofree char *usage = flag_usage(flag);
            g_autofree char *meaning = flag_meaning(flag);
            g_string_append_printf(out, "- `--%s`: %s\n%s", usage, meaning, flag[1].name ? "" : "\n");
        }
        g_string_append_printf(out, "```sh\n%s\n```\n", command->examples);
    }
}

static void write_roff(GString *out, const GPtrArray *commands)
{
    g_string_append(out, ".TH WEIR 1 \"\" \"weir " WEIR_VERSION
                         "\"\n.SH NAME\nweir - keep data syncs equal to a git branch\n"
                         ".SH DESCRIPTION\n" ABOUT "\n.SH COMMANDS\n");
    FOR_EACH(const Command, command, commands) {
        g_string_append_printf(out, ".SS weir %s %s\n%s\n", command->name, command->arguments,
                               command->summary);
        for (const Flag *flag = command->flags; flag && flag->name; flag++) {
            g_autofree char *usage = flag_usage(flag);
            g_autofree char *meaning = flag_meaning(flag);
            g_string_append_printf(out, ".TP\n.B --%s\n%s\n", usage, meaning);
        }
        g_string_append_printf(out, ".PP\n.EX\n%s\n.EE\n", command->examples);
    }
    g_string_replace(out, "-", "\\-", 0);
    g_string_replace(out, "…", "...", 0);
}

/* A shell `case` on the words so far, that sets `offers` to what may come next. */
static void write_offers(GString *out, const GPtrArray *commands)
{
    g_autoptr(json_t) groups = json_object();
    g_string_append(out, "    case \"$typed \" in\n");
    FOR_EACH(const Command, command, commands) {
        g_autoptr(GPtrArray) flags = command_flags(command);
        g_string_append_printf(out, "    '%s '*) offers='--help", command->name);
        FOR_EACH(const Flag, flag, flags)
            g_string_append_printf(out, " --%s", flag->name);
        g_string_append(out, "' ;;\n");
        g_auto(GStrv) words = g_strsplit(command->name, " ", 2);
        const char *before = json_text(groups, words[0]);
        json_object_set_new(groups, words[0],
                            json_sprintf("%s %s", before ? before : "", words[1] ? words[1] : ""));
    }
    g_autoptr(GString) first_words = g_string_new(NULL);
    const char *group;
    json_t *seconds;
    json_object_foreach(groups, group, seconds) {
        g_string_append_printf(first_words, " %s", group);
        if (json_string_length(seconds) > 1)
            g_string_append_printf(out, "    '%s ') offers='%s' ;;\n", group, json_string_value(seconds) + 1);
    }
    g_string_append_printf(out, "    ' ') offers='%s' ;;\n    esac\n", first_words->str + 1);
}

static void write_bash(GString *out, const GPtrArray *commands)
{
    g_string_append(out, "_weir() {\n    local typed=${COMP_WORDS[*]:1:COMP_CWORD-1} "
                         "word=${COMP_WORDS[COMP_CWORD]} offers=\n");
    write_offers(out, commands);
    g_string_append(out, "    [[ $offers == -* && $word != -* ]] || mapfile -t COMPREPLY < <(compgen -W "
                         "\"$offers\" -- \"$word\")\n"
                         "}\ncomplete -o default -F _weir weir\n");
}

static void write_zsh(GString *out, const GPtrArray *commands)
{
    g_string_append(out, "#compdef weir\n() {\n    local typed=${words[2,CURRENT-1]} offers=\n");
    write_offers(out, commands);
    g_string_append(
        out, "    if [[ $offers == -* && $PREFIX != -* ]]; then _files; else compadd -- ${=offers}; fi\n}\n");
}

static void write_operations(GString *out, G_GNUC_UNUSED const GPtrArray *commands)
{
    g_autofree char *page = operations_markdown();
    g_string_append(out, page);
}

static void write_reasons(GString *out, G_GNUC_UNUSED const GPtrArray *commands)
{
    g_string_append(out, "| Kind | Health | After | Means | Next step |\n|---|---|---|---|---|\n");
    for (Health health = HEALTH_FAILING; health > HEALTH_OK; health--) {
        for (ReasonKind kind = REASON_NONE + 1; kind < REASON_COUNT; kind++) {
            const ReasonRow *row = reason_row(kind);
            g_autofree char *after =
                row->patience ? g_strdup_printf("%u s", row->patience) : g_strdup("At once");
            if (row->health == health)
                g_string_append_printf(out, "| `%s` | %s | %s | %s | %c%s |\n", row->name,
                                       health_name(health), after, row->meaning,
                                       g_ascii_toupper(*row->next_step), row->next_step + 1);
        }
    }
}

static int connector_page(const char *name, GError **error)
{
    char *page = http_connector_page(name, error);
    if (!page)
        return EXIT_FAILURE;
    say_rendered(page);
    return EXIT_SUCCESS;
}

static int manual(const Arguments *arguments, GError **error)
{
    if (arguments->words[1] && g_str_equal(arguments->words[0], "connector"))
        return connector_page(arguments->words[1], error);
    static const struct {
        const char *name;
        void (*write)(GString *out, const GPtrArray *commands);
    } forms[] = {{"man", write_roff}, {"markdown", write_markdown},     {"bash", write_bash},
                 {"zsh", write_zsh},  {"operations", write_operations}, {"reasons", write_reasons}};
    g_autoptr(GPtrArray) commands = commands_starting("");
    for (guint i = 0; !arguments->words[1] && i < G_N_ELEMENTS(forms); i++) {
        if (g_str_equal(forms[i].name, arguments->words[0])) {
            GString *out = g_string_new(NULL);
            forms[i].write(out, commands);
            say_rendered(g_string_free(out, FALSE));
            return EXIT_SUCCESS;
        }
    }
    fail_as(error, ERROR_INVALID,
            "FORM is man, markdown, operations, reasons, bash or zsh, or connector with a NAME");
    return EXIT_USAGE;
}

const Command MANUAL_COMMANDS[] = {
    COMMAND(
        "manual", "FORM [NAME]", manual,
        "Print the manual (man, markdown, operations, reasons, connector NAME) or completions (bash, zsh).",
        "source <(weir manual bash)"),
    {0},
};
