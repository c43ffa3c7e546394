#include "connectors/http/account.h"

#include "connectors/http/call.h"
#include "core/error.h"
#include "core/landmarks.h"

/* A restricted key may be unable to ask, and still read all that the flow needs. */
static gboolean add_answer(HttpSource *source, const SetupSpec *question, json_t *landmarks, GError **error)
{
    g_autoptr(GError) failure = NULL;
    g_autoptr(Reply) reply =
        http_call(source, &(HttpCall){.request = &question->request, .scope = &source->scope}, &failure);
    if (!reply)
        return error_is(failure, ERROR_DENIED) || error_is(failure, ERROR_INVALID) ||
               fail_with(error, &failure);
    g_autofree char *value = slice_to_text(slice_find(reply->root, question->value));
    if (value)
        landmarks_add_fact(landmarks, question->name, value, source->manifest->trusted);
    return TRUE;
}

gboolean http_add_landmarks(Source *base, json_t *landmarks, GError **error)
{
    HttpSource *source = (HttpSource *)base;
    if (!manifest_makes_requests(source->manifest))
        return TRUE;
    /* Some providers give their address with the token. */
    if (!source->base_url && !http_source_authorize(source, error))
        return FALSE;
    FOR_EACH(const SetupSpec, question, source->manifest->account)
        if (!add_answer(source, question, landmarks, error))
            return FALSE;
    landmarks_add_url(landmarks, source->base_url, NULL);
    return TRUE;
}
