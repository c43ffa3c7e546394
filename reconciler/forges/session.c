#include "reconciler/forges/session.h"

#include <string.h>

#include "core/error.h"

static gboolean take_credentials(ForgeSession *session, const ForgeOptions *options, GError **error)
{
    /* A token that was read from a file often ends in a line break. */
    session->token = g_strstrip(g_strdup(options->token ? options->token : ""));
    if (!options->app_id && !options->app_key_pem)
        return *session->token || fail_as(error, ERROR_INVALID, "%s needs a token; set WEIR_FORGE_TOKEN",
                                          session->driver->title);
    if (session->driver != &github_driver)
        return fail_as(error, ERROR_INVALID, "a GitHub App goes only with --forge github");
    if (*session->token)
        return fail_as(error, ERROR_INVALID, "give either WEIR_FORGE_TOKEN or a GitHub App, not both");
    session->app = github_app_new(options, session->address, error);
    return session->app != NULL;
}

gboolean forge_session_init(ForgeSession *session, const ForgeDriver *driver, const ForgeOptions *options,
                            GError **error)
{
    session->driver = driver;
    session->address = forge_address_new(driver, options->repository, options->url, error);
    if (!session->address || !take_credentials(session, options, error))
        return FALSE;
    session->api = forge_api_new(driver, session->address, options->host);
    return TRUE;
}

void forge_session_clear(ForgeSession *session)
{
    g_clear_pointer(&session->app, github_app_free);
    g_clear_pointer(&session->api, forge_api_free);
    g_clear_pointer(&session->address, forge_address_free);
    g_free(session->token);
}

char *forge_session_token(const ForgeSession *session, GError **error)
{
    return session->app ? github_app_token(session->app, error) : g_strdup(session->token);
}

json_t *forge_ask(const ForgeSession *session, ForgeCall call, const ForgeListing *listing, GError **error)
{
    g_autofree char *token = forge_session_token(session, error);
    if (!token)
        return NULL;
    call.token = token;
    g_autoptr(GError) failure = NULL;
    json_t *answer = listing ? forge_api_list(session->api, &call, listing, &failure)
                             : forge_api_call(session->api, &call, &failure);
    if (session->app && error_is(failure, ERROR_DENIED))
        github_app_doubt_token(session->app);
    if (!answer)
        fail_with(error, &failure);
    return answer;
}

const json_t *answer_member(const json_t *answer, const char *path)
{
    const char *dot = strchr(path, '.');
    return dot ? answer_member(json_object_getn(answer, path, dot - path), dot + 1)
               : json_object_get(answer, path);
}

const char *answer_text(const json_t *answer, const char *path)
{
    const char *text = json_string_value(answer_member(answer, path));
    return text ? text : "";
}
