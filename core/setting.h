/* The settings that a driver takes in a connection's `config`. Every value is a JSON string. */
#pragma once

#include "core/address.h"
#include "core/json.h"

/* A list of settings ends with a NULL name. */
typedef struct {
    const char *name;
    const char *description;
    gboolean required;
    gboolean secret;     /* kept only in the secret store and never shown */
    gboolean identifies; /* with another value, the connection leads somewhere else; see core/landmarks.h */
    const AddressRule *address; /* for a database's `url` */
} Setting;

#define READ_ONLY_SETTING                                                                                    \
    {                                                                                                        \
        "read_only", "true keeps flows from writing to this connection", .required = FALSE                   \
    }

const Setting *setting_find(const Setting *settings, const char *name);
/* Refuses a config with an unknown or missing setting. Never quotes a value. */
gboolean settings_check(const Setting *settings, const json_t *config, gboolean may_lack_secrets,
                        GError **error);
/* The part of a config that is not secret. */
json_t *settings_public(const Setting *settings, const json_t *config);
json_t *settings_describe(const Setting *settings);
gboolean settings_are_read_only(const json_t *config);

/* For a manifest's setting, whose key `identifies` is `said`, or NULL: what is wrong with that, or NULL. */
const char *identifies_mistake(const char *said, gboolean secret);
/* Unless the manifest says, one does if it is required, and is neither part of a credential nor a date. */
gboolean setting_identifies(const char *said, const char *name, gboolean required, gboolean secret);
