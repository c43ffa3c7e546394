/* Which account of a provider a connection leads to. */
#pragma once

#include "connectors/connector.h"

/* Connector.add_landmarks(): the API's address, and the answers to the manifest's `account`. */
gboolean http_add_landmarks(Source *base, json_t *landmarks, GError **error);
