#include "reconciler/forges/status.h"

#include <string.h>

#include "core/error.h"
#include "core/printable.h"

/* One line within the limit. GitHub refuses characters of four bytes, such as emoji. */
static char *fit_description(const char *description, glong most)
{
    g_autofree char *line = printable(description);
    g_autoptr(GRegex) four_bytes = g_regex_new("[^\\x{0}-\\x{ffff}]", 0, 0, NULL);
    g_autofree char *plain = g_regex_replace_literal(four_bytes, line, -1, 0, "\uFFFD", 0, NULL);
    return printable_cut(plain, g_utf8_strlen(plain, -1) > most ? most - 1 : most);
}

json_t *status_body(const ForgeDriver *driver, const CommitStatus *status)
{
    const char *states[] = {
        [STATUS_PENDING] = "pending", [STATUS_SUCCESS] = "success", [STATUS_FAILURE] = driver->failure_state};
    g_autofree char *description = fit_description(status->description, driver->description_characters);
    return json_pack("{ss so ss}", "state", states[status->state], driver->fields->status_context,
                     json_from_text(status->context), "description", description);
}

gboolean status_post(const ForgeSession *session, const char *commit, const json_t *body, GError **error)
{
    const ForgeDriver *driver = session->driver;
    g_autoptr(GError) failure = NULL;
    json_decref(forge_ask(session, (ForgeCall){.route = &driver->set_status, .subject = commit, .body = body},
                          NULL, &failure));
    if (!failure || (driver->repeated_status && strstr(failure->message, driver->repeated_status)))
        return TRUE;
    /* GitLab takes one status at a time for a commit. */
    if (error_is(failure, ERROR_CONFLICT))
        failure->code = ERROR_TRANSIENT;
    return fail_with(error, &failure);
}
