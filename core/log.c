#include "core/log.h"

#include <stdio.h>
#include <unistd.h>

#include "core/instant.h"
#include "core/printable.h"
#include "core/redact.h"

static _Thread_local json_t *fields;

static const char *level_name(GLogLevelFlags level)
{
    if (level & (G_LOG_LEVEL_ERROR | G_LOG_LEVEL_CRITICAL))
        return "error";
    if (level & G_LOG_LEVEL_WARNING)
        return "warn";
    return level & G_LOG_LEVEL_MESSAGE ? "info" : "debug";
}

static void write_text(const char *level, const char *message)
{
    g_autoptr(GDateTime) now = g_date_time_new_now_local();
    g_autofree char *time = g_date_time_format(now, "%H:%M:%S");
    g_autoptr(GString) text = g_string_new(message);
    const char *name;
    json_t *value;
    json_object_foreach(fields, name, value) {
        g_autofree char *shown =
            json_is_string(value) ? g_strdup(json_string_value(value)) : json_to_text(value);
        g_string_append_printf(text, "  %s=%s", name, shown);
    }
    g_autofree char *line = printable(text->str);
    fprintf(stderr, "%s %-5s %s\n", time, level, line);
}

static void write_json(const char *level, const char *message)
{
    g_autofree char *time = instant_format(g_get_real_time());
    g_autoptr(json_t) entry =
        json_pack("{ss ss so}", "time", time, "level", level, "message", json_from_text(message));
    json_object_update(entry, fields);
    g_autofree char *line = json_to_text(entry);
    fprintf(stderr, "%s\n", line);
}

static void write_entry(const char *domain, GLogLevelFlags level, const char *message, gpointer verbose)
{
    if ((level & (G_LOG_LEVEL_DEBUG | G_LOG_LEVEL_INFO)) && (domain || !verbose))
        return;
    g_autofree char *clean = redact(message);
    (isatty(STDERR_FILENO) ? write_text : write_json)(level_name(level), clean);
}

void log_init(gboolean verbose)
{
    g_log_set_default_handler(write_entry, GINT_TO_POINTER(verbose));
}

LogScope log_scope(void)
{
    LogScope scope = {fields};
    fields = fields ? json_copy(fields) : json_object();
    return scope;
}

void log_scope_clear(LogScope *scope)
{
    json_decref(fields);
    fields = scope->outer;
}

void log_field(const char *name, json_t *value)
{
    if (fields && value) {
        json_object_set_new(fields, name, value);
        return;
    }
    json_object_del(fields, name);
    json_decref(value);
}
