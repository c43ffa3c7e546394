#include "core/google/credentials.h"

#include <string.h>

#include "core/error.h"
#include "core/google/subject.h"
#include "core/http/jwt.h"
#include "core/redact.h"

#define GOOGLE_TOKEN_URL "https://oauth2.googleapis.com/token"
#define CLOUD_SCOPE "https://www.googleapis.com/auth/cloud-platform"
/* Weir's own member of the controller's credentials: where they were found, for messages. */
#define ORIGIN "weir_origin"

enum { TOKEN_SECONDS = 3600 };

typedef gboolean (*Grant)(AccessToken *token, const Login *login, const json_t *credentials,
                          const char *scope, GError **error);

static gboolean log_in(AccessToken *token, const Login *login, const json_t *credentials, const char *scope,
                       GError **error);

static gboolean grant_by_key(AccessToken *token, const Login *login, const json_t *key, const char *scope,
                             GError **error)
{
    const char *url = json_text(key, "token_uri");
    json_int_t now = g_get_real_time() / G_USEC_PER_SEC;
    g_autoptr(json_t) claims = json_pack("{ss ss ss sI sI}", "iss", json_text(key, "client_email"), "aud",
                                         url, "scope", scope, "iat", now, "exp", now + TOKEN_SECONDS);
    g_autofree char *assertion = jwt_sign_rs256(claims, json_text(key, "private_key"), error);
    if (!assertion)
        return FALSE;
    g_autoptr(json_t) form = json_pack("{ss ss}", "grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer",
                                       "assertion", assertion);
    return token_exchange(token, login->client, login->host, url, form, NULL, error);
}

static gboolean grant_to_user(AccessToken *token, const Login *login, const json_t *user,
                              G_GNUC_UNUSED const char *scope, GError **error)
{
    const char *url = json_text(user, "token_uri");
    redact_register_token(json_text(user, "refresh_token"), TOKEN_KEPT_FOR);
    redact_register_token(json_text(user, "client_secret"), TOKEN_KEPT_FOR);
    g_autoptr(json_t) form = json_pack(
        "{ss ss ss ss}", "grant_type", "refresh_token", "client_id", json_text(user, "client_id"),
        "client_secret", json_text(user, "client_secret"), "refresh_token", json_text(user, "refresh_token"));
    return token_exchange(token, login->client, login->host, url ? url : GOOGLE_TOKEN_URL, form, NULL,
                          error) ||
           fail_context(error, "the login that `gcloud auth application-default login` renews");
}

static gboolean grant_by_metadata_server(AccessToken *token, const Login *login,
                                         G_GNUC_UNUSED const json_t *credentials,
                                         G_GNUC_UNUSED const char *scope, GError **error)
{
    const char *server = login_variable("GCE_METADATA_HOST");
    g_autofree char *url =
        g_strdup_printf("http://%s/computeMetadata/v1/instance/service-accounts/default/token",
                        server ? server : "metadata.google.internal");
    const char *headers[] = {"Metadata-Flavor: Google", NULL};
    HttpRequest request = {
        .url = url, .headers = headers, .seconds = NEARBY_SECONDS, .to_metadata_server = TRUE};
    return token_request(token, login->client, login->host, &request, error);
}

/* Trades `source`, a token from the credentials `sender`, for one of the service account in `credentials`. */
static gboolean impersonate(AccessToken *token, const Login *login, const json_t *credentials,
                            const AccessToken *source, const json_t *sender, const char *scope,
                            GError **error)
{
    gint64 life =
        json_int(json_object_get(credentials, "service_account_impersonation"), "token_lifetime_seconds");
    life = life > 0 ? life : TOKEN_SECONDS;
    g_autoptr(json_t) wanted =
        json_pack("{s[s] so sO*}", "scope", scope, "lifetime", json_sprintf("%" G_GINT64_FORMAT "s", life),
                  "delegates", json_object_get(credentials, "delegates"));
    g_autofree char *body = json_to_text(wanted), *quota = google_quota_header(sender);
    g_autofree char *bearer =
        g_strconcat("Authorization: Bearer ", json_text(source->reply, "access_token"), NULL);
    const char *headers[] = {bearer, "Content-Type: application/json", quota, NULL};
    HttpRequest request = {"POST", json_text(credentials, "service_account_impersonation_url"), headers, body,
                           .body_length = strlen(body)};
    gint64 asked = g_get_monotonic_time();
    g_autofree char *text = token_fetch(login->client, login->host, &request, error);
    if (!text)
        return fail_context(error,
                            "acting as the service account, which takes the role Workload Identity User"
                            " or Service Account Token Creator on it");
    g_autoptr(json_t) reply = json_parse(text, strlen(text), NULL);
    g_autoptr(json_t) standard = json_pack("{ss* sI}", "access_token", json_text(reply, "accessToken"),
                                           "expires_in", (json_int_t)life);
    return token_take(token, &request, standard, asked, error);
}

static gboolean grant_by_impersonation(AccessToken *token, const Login *login, const json_t *credentials,
                                       const char *scope, GError **error)
{
    const json_t *sender = json_object_get(credentials, "source_credentials");
    g_auto(AccessToken) source = {0};
    return log_in(&source, login, sender, CLOUD_SCOPE, error) &&
           impersonate(token, login, credentials, &source, sender, scope, error);
}

/* Google's Security Token Service takes another provider's proof of identity (RFC 8693). */
static gboolean exchange_subject(AccessToken *token, const Login *login, const json_t *account,
                                 const char *scope, GError **error)
{
    g_autofree char *subject = google_subject_token(login, account, error);
    if (!subject)
        return FALSE;
    g_autoptr(json_t) form =
        json_pack("{ss ss ss ss ss so}", "grant_type", "urn:ietf:params:oauth:grant-type:token-exchange",
                  "requested_token_type", "urn:ietf:params:oauth:token-type:access_token", "audience",
                  json_text(account, "audience"), "scope", scope, "subject_token_type",
                  json_text(account, "subject_token_type"), "subject_token", json_from_text(subject));
    const char *project = json_text(account, "workforce_pool_user_project");
    if (project) {
        g_autoptr(json_t) options = json_pack("{ss}", "userProject", project);
        g_autofree char *text = json_to_text(options);
        json_object_set_new(form, "options", json_string(text));
    }
    return token_exchange(token, login->client, login->host, json_text(account, "token_url"), form, NULL,
                          error) ||
           fail_context(error, "the exchange with the identity pool in `audience`");
}

static gboolean grant_by_federation(AccessToken *token, const Login *login, const json_t *account,
                                    const char *scope, GError **error)
{
    if (!json_text(account, "service_account_impersonation_url"))
        return exchange_subject(token, login, account, scope, error);
    g_auto(AccessToken) source = {0};
    return exchange_subject(&source, login, account, CLOUD_SCOPE, error) &&
           impersonate(token, login, account, &source, NULL, scope, error);
}

static const struct {
    const char *type;
    Grant grant;
    const char *needed[4];
} TYPES[] = {
    {"service_account", grant_by_key, {"client_email", "private_key", "token_uri"}},
    {"authorized_user", grant_to_user, {"client_id", "client_secret", "refresh_token"}},
    {"impersonated_service_account", grant_by_impersonation, {"service_account_impersonation_url"}},
    {"external_account", grant_by_federation, {"audience", "subject_token_type", "token_url"}},
    {"metadata_server", grant_by_metadata_server, {NULL}},
};

static gboolean log_in(AccessToken *token, const Login *login, const json_t *credentials, const char *scope,
                       GError **error)
{
    for (guint i = 0; i < G_N_ELEMENTS(TYPES); i++) {
        if (g_strcmp0(json_text(credentials, "type"), TYPES[i].type) != 0)
            continue;
        FOR_EACH_STRING(name, TYPES[i].needed)
            if (!json_text(credentials, name))
                return fail_as(error, ERROR_INVALID, "`%s` is missing; make the file again with gcloud",
                               name);
        return TYPES[i].grant(token, login, credentials, scope, error);
    }
    return fail_as(error, ERROR_INVALID,
                   "`type` must be service_account, authorized_user, impersonated_service_account or"
                   " external_account");
}

gboolean google_log_in(AccessToken *token, HttpClient *client, const Host *host, const json_t *credentials,
                       const char *scope, GError **error)
{
    if (log_in(token, &(Login){client, host}, credentials, scope, error))
        return TRUE;
    const char *origin = json_text(credentials, ORIGIN);
    if (!origin)
        return FALSE;
    /* No event is to blame for the controller's login, so none may be set aside for it. */
    if (error && error_is(*error, ERROR_INVALID))
        (*error)->code = ERROR_DENIED;
    return fail_context(error, "the controller's Google identity, from %s", origin);
}

json_t *google_key_credentials(const char *text)
{
    g_autoptr(json_t) file = login_parse(text);
    return json_pack("{ss ss ss ss}", "type", "service_account", "client_email",
                     json_text(file, "client_email"), "private_key", json_text(file, "private_key"),
                     "token_uri", json_text(file, "token_uri"));
}

char *google_own_file(void)
{
    const char *named = login_variable("GOOGLE_APPLICATION_CREDENTIALS");
    if (named)
        return g_strdup(named);
    g_autofree char *usual = g_build_filename(g_get_home_dir(), ".config", "gcloud", NULL);
    const char *folder = login_variable("CLOUDSDK_CONFIG");
    g_autofree char *path =
        g_build_filename(folder ? folder : usual, "application_default_credentials.json", NULL);
    return g_file_test(path, G_FILE_TEST_EXISTS) ? g_steal_pointer(&path) : NULL;
}

/* A file that is there but is of no use is an error, so that Weir never acts as someone else than was meant.
 */
static json_t *read_own_file(const char *path, GError **error)
{
    g_autofree char *text = login_read_file(path, error);
    if (!text) {
        fail_context(error, "the controller's Google identity");
        return NULL;
    }
    g_autoptr(json_t) credentials = login_parse(text);
    if (!json_is_object(credentials))
        return fail_null(
            error, ERROR_INVALID,
            "the controller's Google identity: %s is not JSON in UTF-8; make it again with gcloud", path);
    json_object_set_new(credentials, ORIGIN, json_from_text(path));
    return g_steal_pointer(&credentials);
}

json_t *google_own_credentials(GError **error)
{
    g_autofree char *path = google_own_file();
    json_t *credentials =
        path ? read_own_file(path, error)
             : json_pack("{ss ss}", "type", "metadata_server", ORIGIN,
                         "the metadata server, as GOOGLE_APPLICATION_CREDENTIALS is not set and"
                         " `gcloud auth application-default login` has not been run");
    const char *project = login_variable("GOOGLE_CLOUD_QUOTA_PROJECT");
    if (credentials && project)
        json_object_set_new(credentials, "quota_project_id", json_from_text(project));
    return credentials;
}

char *google_quota_header(const json_t *credentials)
{
    const char *project = json_text(credentials, "quota_project_id");
    return project && *project ? g_strconcat("X-Goog-User-Project: ", project, NULL) : NULL;
}
