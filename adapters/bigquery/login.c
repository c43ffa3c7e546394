/* Whom a connection logs in as: its own key, or the controller's identity. */
#include "adapters/bigquery/client.h"
#include "core/google/credentials.h"

#define GOOGLE_API "https://bigquery.googleapis.com"
#define SCOPE "https://www.googleapis.com/auth/bigquery"

static const char *default_api(void)
{
    const char *chosen = g_getenv("WEIR_BIGQUERY_API_URL");
    return chosen && *chosen ? chosen : GOOGLE_API;
}

static json_t *read_key(const char *text, GError **error)
{
    json_t *credentials = google_key_credentials(text);
    if (!credentials)
        fail_as(
            error, ERROR_INVALID,
            "`service_account_key` must be the whole JSON key file of a service account; give another kind"
            " of file to the controller, in GOOGLE_APPLICATION_CREDENTIALS, and set `workload_identity=true`");
    return credentials;
}

gboolean bq_configure(BigQuery *bq, const json_t *config, GError **error)
{
    const char *key = json_text(config, "service_account_key"), *api = json_text(config, "api_url");
    gboolean ambient = g_strcmp0(json_text(config, "workload_identity"), "true") == 0;
    if (ambient == (key != NULL))
        return fail_as(error, ERROR_INVALID, "give either `service_account_key` or `workload_identity=true`");
    /* The controller's own token must not go wherever a connection says. */
    if (ambient && api)
        return fail_as(error, ERROR_INVALID,
                       "`api_url` cannot be used with `workload_identity`;"
                       " set WEIR_BIGQUERY_API_URL for the controller instead");
    bq->project = g_strdup(json_text(config, "project"));
    if (!bq->project || !g_regex_match_simple("^[a-z][a-z0-9.:-]*\\z", bq->project, 0, 0))
        return fail_as(error, ERROR_INVALID, "`project` must be a project's id, such as my-project-123");
    bq->api = g_strdup(api ? api : default_api());
    bq->credentials = ambient ? google_own_credentials(error) : read_key(key, error);
    return bq->credentials != NULL;
}

const char *bq_token(BigQuery *bq, GError **error)
{
    if (!token_current(&bq->token) &&
        !google_log_in(&bq->token, bq->http, bq->host, bq->credentials, SCOPE, error))
        return NULL;
    return json_text(bq->token.reply, "access_token");
}
