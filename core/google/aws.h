/* The subject token of a controller on AWS: a GetCallerIdentity request, signed with the keys of its role but
 * not sent. Google sends it, and learns the role from AWS's answer. */
#pragma once

#include "core/google/login.h"

/* `source` is the file's `credential_source`. */
char *aws_subject_token(const Login *login, const json_t *source, const char *audience, GError **error);
