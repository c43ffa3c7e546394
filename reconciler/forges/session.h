/* Calls to one project's API as Weir's account, which is a token or a GitHub App. For any number of threads.
 */
#pragma once

#include "reconciler/forges/github_app.h"

typedef struct {
    const ForgeDriver *driver;
    ForgeAddress *address;
    ForgeApi *api;
    char *token;
    GithubApp *app; /* in place of the token */
} ForgeSession;

/* Makes no request. Clear the session even when this fails. */
gboolean forge_session_init(ForgeSession *session, const ForgeDriver *driver, const ForgeOptions *options,
                            GError **error);
void forge_session_clear(ForgeSession *session);

char *forge_session_token(const ForgeSession *session, GError **error);
/* Makes the call with the token. With a `listing`, returns what forge_api_list() does. */
json_t *forge_ask(const ForgeSession *session, ForgeCall call, const ForgeListing *listing, GError **error);

/* A member of an answer. A dot in `path` leads into an object. */
const json_t *answer_member(const json_t *answer, const char *path);
/* The same as a text, which is empty when there is none. */
const char *answer_text(const json_t *answer, const char *path);
