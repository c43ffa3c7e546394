/* Who did what. An entry is written before its operation runs, so nothing is done unrecorded. */
#pragma once

#include "api/operation.h"
#include "streams/store/audit.h"

/* Inputs that may hold a secret or a whole file are left out. */
gboolean audit_begin(Store *store, const Operation *operation, const Caller *caller, const json_t *input,
                     gint64 *entry, GError **error);
