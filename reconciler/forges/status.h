/* One commit status, in the words and within the limits of a forge. */
#pragma once

#include "reconciler/forges/session.h"

/* The body of the request that sets it. */
json_t *status_body(const ForgeDriver *driver, const CommitStatus *status);
gboolean status_post(const ForgeSession *session, const char *commit, const json_t *body, GError **error);
