/* Between a connection's settings, which are all text, and the JSON config that its program reads. */
#pragma once

#include "connectors/exec/program.h"
#include "core/redact.h"

/* Never quotes a value. */
json_t *config_for_program(const Program *program, const json_t *settings, GError **error);
/* The settings whose values differ between two such configs, as they are in the second. */
json_t *config_changes(const Program *program, const json_t *before, const json_t *after);
void config_add_secrets(const Program *program, const json_t *config, Redactor *redactor);
