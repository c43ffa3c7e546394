/* The subject token of workload identity federation: what proves to Google who the controller is elsewhere.
 */
#pragma once

#include "core/google/login.h"

/* From the `credential_source` of an `external_account` file. It is read anew each time, since it expires. */
char *google_subject_token(const Login *login, const json_t *account, GError **error);
