#include "core/google/login.h"

#include <string.h>

#include "core/error.h"
#include "core/http/token.h"

const char *login_variable(const char *name)
{
    const char *value = g_getenv(name);
    return value && *value ? value : NULL;
}

static char *trimmed(const char *text)
{
    static const char BOM[] = "\xef\xbb\xbf";
    return g_strstrip(g_strdup(g_str_has_prefix(text, BOM) ? text + strlen(BOM) : text));
}

json_t *login_parse(const char *text)
{
    g_autofree char *clean = trimmed(text);
    return json_parse(clean, strlen(clean), NULL);
}

char *login_read_file(const char *path, GError **error)
{
    g_autofree char *text = NULL;
    g_autoptr(GError) failure = NULL;
    /* A variable that should name a file is sometimes given the file's text, which no message may quote. */
    if (strchr(path, '{'))
        return fail_null(error, ERROR_INVALID, "a file's text was given in place of its path; give the path");
    if (!g_file_get_contents(path, &text, NULL, &failure))
        return fail_null(error, ERROR_INVALID, "%s", failure->message);
    return trimmed(text);
}

char *login_fetch(const Login *login, const char *method, const char *url, const char *const *headers,
                  GError **error)
{
    HttpRequest request = {method,
                           url,
                           headers,
                           .body = g_str_equal(method, "PUT") ? "" : NULL,
                           .seconds = NEARBY_SECONDS,
                           .to_metadata_server = g_strcmp0(g_uri_peek_scheme(url), "http") == 0};
    g_autofree char *text = token_fetch(login->client, login->host, &request, error);
    return text ? trimmed(text) : NULL;
}
