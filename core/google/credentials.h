/* Logging in to Google: with a connection's key, or as the controller itself.
 *
 * A credential file can name local files to read and addresses to call, link-local ones too. For example,
 * {"type": "external_account", "credential_source": {"file": F}, "token_url": U} posts the file F to U. So
 * whole files come only from the controller's environment, and a connection's text gives no more than a key.
 */
#pragma once

#include "core/http/token.h"

/* Credentials from a connection's setting. NULL unless the text is a service account's key file. */
json_t *google_key_credentials(const char *text);
/* The controller's own, as Google's "application default credentials" find them: the file that
 * GOOGLE_APPLICATION_CREDENTIALS names, else gcloud's, else the metadata server. Their tokens must go to no
 * address that a connection chose. */
json_t *google_own_credentials(GError **error);
/* The path of that file, for g_free(). NULL when there is none. */
char *google_own_file(void);

/* Replaces the token with a new one for `scope`. A user's login and the metadata server have scopes of their
 * own, and ignore it. */
gboolean google_log_in(AccessToken *token, HttpClient *client, const Host *host, const json_t *credentials,
                       const char *scope, GError **error);
/* The header that names the project whose API quota calls spend, for g_free(). NULL when there is none. */
char *google_quota_header(const json_t *credentials);
