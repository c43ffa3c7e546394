/* What the steps of a login share: reading the variables, files and addresses that the operator named. */
#pragma once

#include "core/http/client.h"

typedef struct {
    HttpClient *client;
    const Host *host;
} Login;

enum { NEARBY_SECONDS = 10 }; /* for a metadata server to answer */
/* How long a secret that serves only one login is kept out of logs. */
#define PROOF_KEPT_FOR G_TIME_SPAN_HOUR

/* NULL when it is unset or empty. */
const char *login_variable(const char *name);
/* NULL unless the text is JSON. There is no error, which would quote the text. */
json_t *login_parse(const char *text);
/* These two give text without a byte order mark or surrounding space. */
char *login_read_file(const char *path, GError **error);
/* Clouds serve credentials over plain HTTP on a link-local address, so `url` may be one. */
char *login_fetch(const Login *login, const char *method, const char *url, const char *const *headers,
                  GError **error);
