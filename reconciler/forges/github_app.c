#include "reconciler/forges/github_app.h"

#include <string.h>

#include "core/error.h"
#include "core/http/jwt.h"
#include "core/instant.h"
#include "core/redact.h"

/* GitHub takes ten minutes at most, by its own clock. */
enum { JWT_BACKDATED_SECONDS = 60, JWT_SECONDS = 8 * 60 };

#define INSTALLED "an installation of the App on the repository"
static const ForgeRoute FIND_INSTALLATION = {"GET", "/repos/{project}/installation", INSTALLED};
static const ForgeRoute MAKE_TOKEN = {"POST", "/app/installations/{number}/access_tokens", INSTALLED};

struct GithubApp {
    char *id, *key_pem;
    const char *repository_name;
    ForgeApi *api; /* its own, so that a rate limit on the token does not stop its renewal, and git with it */

    GMutex lock;
    char *token, *account;
    gint64 renew_at, expires_at;
};

static char *sign_jwt(const char *id, const char *key_pem, GError **error)
{
    json_int_t now = g_get_real_time() / G_USEC_PER_SEC;
    g_autoptr(json_t) claims = json_pack("{so sI sI}", "iss", json_from_text(id), "iat",
                                         now - JWT_BACKDATED_SECONDS, "exp", now + JWT_SECONDS);
    return jwt_sign_rs256(claims, key_pem, error);
}

GithubApp *github_app_new(const ForgeOptions *options, const ForgeAddress *address, GError **error)
{
    if (!options->app_id || !options->app_key_pem)
        return fail_null(error, ERROR_INVALID,
                         "a GitHub App needs both --github-app-id and --github-app-key-file");
    g_autofree char *trial = sign_jwt(options->app_id, options->app_key_pem, error);
    if (!trial) {
        fail_context(error, "--github-app-key-file");
        return NULL;
    }
    GithubApp *app = g_new0(GithubApp, 1);
    app->id = g_strdup(options->app_id);
    app->key_pem = g_strdup(options->app_key_pem);
    app->repository_name = strrchr(address->project, '/') + 1;
    app->api = forge_api_new(&github_driver, address, options->host);
    g_mutex_init(&app->lock);
    return app;
}

void github_app_free(GithubApp *app)
{
    forge_api_free(app->api);
    g_free(app->id);
    g_free(app->key_pem);
    g_free(app->token);
    g_free(app->account);
    g_mutex_clear(&app->lock);
    g_free(app);
}

static gboolean keep_token(GithubApp *app, const json_t *installation, const json_t *grant, GError **error)
{
    const char *token = json_text(grant, "token"), *expiry = json_text(grant, "expires_at");
    const char *slug = json_text(installation, "app_slug");
    gint64 expires_at;
    if (!token || !slug || !expiry || !instant_parse(expiry, strlen(expiry), &expires_at))
        return fail_as(error, ERROR_TRANSIENT, "GitHub's answer holds no token");
    redact_register_token(token, TOKEN_KEPT_FOR);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&app->lock);
    g_free(app->token);
    g_free(app->account);
    app->token = g_strdup(token);
    app->account = g_strconcat(slug, "[bot]", NULL);
    app->expires_at = expires_at;
    app->renew_at = (g_get_real_time() + expires_at) / 2;
    return TRUE;
}

/* Looks the installation up each time, because installing the App again changes its id. */
static gboolean renew(GithubApp *app, GError **error)
{
    g_autofree char *jwt = sign_jwt(app->id, app->key_pem, error);
    ForgeCall find = {.route = &FIND_INSTALLATION, .token = jwt};
    g_autoptr(json_t) installation = jwt ? forge_api_call(app->api, &find, error) : NULL;
    if (!installation)
        return FALSE;
    g_autoptr(json_t) scope = json_pack("{s[o]}", "repositories", json_from_text(app->repository_name));
    ForgeCall make = {
        .route = &MAKE_TOKEN, .token = jwt, .number = json_int(installation, "id"), .body = scope};
    g_autoptr(json_t) grant = forge_api_call(app->api, &make, error);
    return grant && keep_token(app, installation, grant, error);
}

/* While the old token lasts, one caller a minute tries to renew it and no other waits. */
static gboolean claim_renewal(GithubApp *app)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&app->lock);
    gint64 now = g_get_real_time();
    if (now < app->renew_at)
        return FALSE;
    app->renew_at = MIN(now + G_TIME_SPAN_MINUTE, app->expires_at);
    return TRUE;
}

/* A copy of the token or the account, once there is a token that holds. */
static char *read_signed_in(GithubApp *app, char *const *field, GError **error)
{
    g_autoptr(GError) failure = NULL;
    gboolean failed = claim_renewal(app) && !renew(app, &failure);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&app->lock);
    if (!failed || g_get_real_time() < app->expires_at)
        return g_strdup(*field);
    fail_with(error, &failure);
    fail_context(error, "cannot sign in as GitHub App %s", app->id);
    return NULL;
}

char *github_app_token(GithubApp *app, GError **error)
{
    return read_signed_in(app, &app->token, error);
}

char *github_app_account(GithubApp *app, GError **error)
{
    return read_signed_in(app, &app->account, error);
}

void github_app_doubt_token(GithubApp *app)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&app->lock);
    app->renew_at = 0;
}
