/* Where g_message(), g_warning() and g_debug() go: standard error, as text on a terminal and as one JSON
 * object a line otherwise. Log once, at the top of a thread; everything below returns a GError. */
#pragma once

#include "core/json.h"

void log_init(gboolean verbose);

/* While a `g_auto(LogScope)` lasts, its thread's lines carry the fields that are set in it, and those of the
 * scope around it. */
typedef struct {
    json_t *outer;
} LogScope;

LogScope log_scope(void);
void log_scope_clear(LogScope *scope);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(LogScope, log_scope_clear)

/* Takes `value`. NULL removes the field. Outside any scope it does nothing. */
void log_field(const char *name, json_t *value);
