#include "connectors/exec/talk.h"

#include "connectors/exec/config.h"
#include "connectors/exec/lines.h"
#include "connectors/exec/process.h"
#include "core/error.h"
#include "core/printable.h"
#include "core/redact.h"

enum { LONGEST_WORDS = 300, LARGEST_CONFIG = 1 << 20, LOOK_EVERY = G_USEC_PER_SEC };

typedef struct {
    ProgramSource *source;
    const Talk *talk;
    json_t *config;     /* as the program has it */
    Redactor *redactor; /* of every config that it has had */
    gint64 next_look;   /* at its config file, by the monotonic clock */
    GError *reported;
} Talking;

static gboolean take_stored(json_t *stored, gpointer settings, G_GNUC_UNUSED GError **error)
{
    return json_object_update(settings, stored) == 0;
}

static gboolean put_changes(json_t *stored, gpointer changes, G_GNUC_UNUSED GError **error)
{
    return json_object_update(stored, changes) == 0;
}

static gboolean renew(const Host *host, Renewal renewal, json_t *context, GError **error)
{
    return !host || !host->renew || host->renew(host, renewal, context, error);
}

/* Text that is no config changes nothing: a program may be ended while it rewrites its file. */
static gboolean keep_config(Talking *talking, const char *text, gsize length, GError **error)
{
    ProgramSource *source = talking->source;
    g_autoptr(json_t) config = text && length <= LARGEST_CONFIG ? json_loadb(text, length, 0, NULL) : NULL;
    g_autoptr(json_t) changes = config_changes(source->program, talking->config, config);
    if (json_object_size(changes) == 0)
        return TRUE;
    json_object_update(source->settings, changes);
    config_add_secrets(source->program, config, talking->redactor);
    json_decref(talking->config);
    talking->config = g_steal_pointer(&config);
    return renew(source->host, put_changes, changes, error);
}

static char *words_of(const Talking *talking, const Message *message)
{
    g_autofree char *words = slice_to_text(message->body);
    return words ? redact_words(talking->redactor, words) : NULL;
}

static void note_failure(Talking *talking, const Message *message)
{
    g_autofree char *words = talking->talk->brings_rows ? NULL : words_of(talking, message);
    g_autofree char *shown = words ? printable_cut(words, LONGEST_WORDS) : NULL;
    if (!talking->reported)
        fail_as(&talking->reported, ERROR_INVALID, "the program %s%s%s", message->cause, shown ? ": " : "",
                shown ? shown : "");
}

static gboolean take_message(Talking *talking, const Message *message, GError **error)
{
    const ExecPolicy *policy = talking->source->policy;
    if (message->kind == MESSAGE_CONFIG)
        return keep_config(talking, message->body->text, message->body->length, error);
    if (message->kind == MESSAGE_FAILURE)
        note_failure(talking, message);
    if (policy->hear && (message->kind == MESSAGE_LOG || message->kind == MESSAGE_FAILURE)) {
        g_autofree char *words = words_of(talking, message);
        policy->hear(words ? words : "");
    }
    /* A state that follows a failure may claim rows that never came. */
    return talking->reported || talking->talk->on_message(talking->talk->context, message, error);
}

static gboolean gather(GString *document, const char *line, gsize length, GError **error)
{
    g_string_append_c(g_string_append_len(document, line, (gssize)length), '\n');
    return document->len <= LINE_MAX_BYTES ||
           fail_as(error, ERROR_INVALID, "the program's catalog is larger than %d MiB", LINE_MAX_BYTES >> 20);
}

/* A Singer tap that gets a new credential rewrites its config file, whether or not it goes on to succeed. */
static gboolean keep_rewritten_config(Talking *talking, const Process *process, GError **error)
{
    g_autofree char *text =
        talking->source->protocol == PROTOCOL_SINGER ? process_read_input(process, CONFIG_INPUT) : NULL;
    talking->next_look = g_get_monotonic_time() + LOOK_EVERY;
    return !text || keep_config(talking, text, strlen(text), error);
}

static gboolean listen_to(Talking *talking, Process *process, GError **error)
{
    g_autoptr(Slicer) slicer = slicer_new();
    GString *document = talking->talk->document;
    const char *line;
    gsize length;
    for (gint64 number = 1; process_next_line(process, &line, &length, error); number++) {
        Message message;
        if (!line)
            return TRUE;
        /* Now, or a controller that is killed in a long read would lose the new credential. */
        if (g_get_monotonic_time() >= talking->next_look && !keep_rewritten_config(talking, process, error))
            return FALSE;
        if (!document && !message_read(talking->source->protocol, slicer, line, length, &message, error))
            return fail_context(error, "line %" G_GINT64_FORMAT " of the program's output", number);
        if (document ? !gather(document, line, length, error) : !take_message(talking, &message, error))
            return FALSE;
    }
    return FALSE;
}

static Process *start(Talking *talking, GError **error)
{
    ProgramSource *source = talking->source;
    /* Another run may have been given a new credential since the source was opened. */
    if (!renew(source->host, take_stored, source->settings, error))
        return NULL;
    talking->config = config_for_program(source->program, source->settings, error);
    if (!talking->config)
        return NULL;
    config_add_secrets(source->program, talking->config, talking->redactor);
    g_autofree char *config = json_to_text(talking->config);
    g_autoptr(json_t) inputs = json_pack("{ss ss* ss*}", CONFIG_INPUT, config, "catalog",
                                         talking->talk->catalog, "state", talking->talk->state);
    return process_start(&(Launch){source->policy, source->host, source->bundle, source->program->command,
                                   talking->talk->verb, inputs, source->program->silence, talking->redactor},
                         error);
}

/* A program may have rewritten its config even though it then failed. The first error is the one to tell. */
static gboolean see_through(Talking *talking, Process *process, GError **error)
{
    gboolean heard_out = listen_to(talking, process, error);
    gboolean kept = keep_rewritten_config(talking, process, heard_out ? error : NULL);
    return heard_out && kept;
}

static gboolean talk_through(gpointer context, GError **error)
{
    Talking *talking = context;
    g_autoptr(GError) failure = NULL;
    g_autoptr(Process) process = start(talking, &failure);
    gboolean ok = process && see_through(talking, process, &failure);
    json_decref(talking->config);
    g_autoptr(GError) reported = talking->reported;
    if (ok && !reported)
        return TRUE;
    if (error_is(failure, ERROR_CANCELLED))
        return fail_with(error, &failure);
    GError **cause = reported ? &reported : &failure;
    gboolean log_went_unseen = process && !talking->source->policy->hear;
    if (log_went_unseen) {
        g_autofree char *message = (*cause)->message;
        (*cause)->message = g_strconcat(message, "; `weir connector test` shows a program's log", NULL);
    }
    return fail_with(error, cause);
}

static gboolean spends_a_credential(const ProgramSource *source)
{
    FOR_EACH(const ProgramSetting, setting, source->program->settings)
        if (setting->single_use && json_text(source->settings, setting->name))
            return TRUE;
    return FALSE;
}

/* There is no telling when a program will refresh, so one that may is the only one until it ends. */
gboolean talk_to_program(ProgramSource *source, const Talk *talk, GError **error)
{
    const Host *host = source->host;
    /* A program may print anything, so even its shortest secrets are looked for. */
    g_autoptr(Redactor) redactor = redactor_new(1);
    Talking talking = {.source = source, .talk = talk, .redactor = redactor};
    return host && host->run_alone && spends_a_credential(source)
               ? host->run_alone(host, source->policy->timeout, talk_through, &talking, error)
               : talk_through(&talking, error);
}
