/* The settings that a driver takes in a connection's `config`. Every value is a JSON string. */
#pragma once

#include "core/json.h"

/* A list of settings ends with a NULL name. */
typedef struct {
    const char *name;
    const char *description;
    gboolean required;
    gboolean secret; /* kept only in the secret store and never shown */
} Setting;

const Setting *setting_find(const Setting *settings, const char *name);
/* Refuses a config with an unknown or missing setting. Never quotes a value. */
gboolean settings_check(const Setting *settings, const json_t *config, gboolean may_lack_secrets,
                        GError **error);
/* The part of a config that is not secret. */
json_t *settings_public(const Setting *settings, const json_t *config);
json_t *settings_describe(const Setting *settings);
