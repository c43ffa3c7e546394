/* AWS Signature Version 4, for a request that someone else will send. libcurl signs only what it sends. */
#pragma once

#include "core/json.h"

typedef struct {
    const char *key_id, *secret;
    const char *session_token; /* NULL for a lasting key */
    const char *region, *service;
} AwsSigner;

/* Signs a request with no body, as of now. `headers` is an object with lower-case names; this adds host,
 * x-amz-date, x-amz-security-token and Authorization. The URL's query must be percent-encoded as AWS does it.
 */
gboolean sigv4_sign(const AwsSigner *signer, const char *method, const char *url, json_t *headers,
                    GError **error);
