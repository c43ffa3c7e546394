#include "core/google/subject.h"

#include <string.h>

#include "core/error.h"
#include "core/google/aws.h"
#include "core/redact.h"
#include "core/strv.h"

static char *fetch_text(const Login *login, const json_t *source, GError **error)
{
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    const char *name;
    json_t *value;
    json_object_foreach(json_object_get(source, "headers"), name, value) {
        g_autofree char *header = g_strconcat(name, ": ", json_string_value(value), NULL);
        redact_register_token(json_string_value(value), PROOF_KEPT_FOR);
        g_strv_builder_add(builder, header);
    }
    g_auto(GStrv) headers = g_strv_builder_end(builder);
    return login_fetch(login, "GET", json_text(source, "url"), STRV(headers), error);
}

static char *token_in(const char *text, const json_t *format, GError **error)
{
    if (g_strcmp0(json_text(format, "type"), "json") != 0)
        return *text ? g_strdup(text) : fail_null(error, ERROR_TRANSIENT, "it is empty");
    const char *field = json_text(format, "subject_token_field_name");
    g_autoptr(json_t) parsed = login_parse(text);
    if (!field || !json_text(parsed, field))
        return fail_null(error, ERROR_INVALID,
                         "it is not JSON with the member that `format.subject_token_field_name` names");
    return g_strdup(json_text(parsed, field));
}

static char *find_token(const Login *login, const json_t *account, GError **error)
{
    const json_t *source = json_object_get(account, "credential_source");
    if (json_text(source, "environment_id"))
        return aws_subject_token(login, source, json_text(account, "audience"), error);
    const char *path = json_text(source, "file");
    if (!path && !json_text(source, "url"))
        return fail_null(error, ERROR_INVALID,
                         "Weir takes a `file`, a `url` or AWS, and no `executable` or `certificate`;"
                         " have the token written to a file");
    g_autofree char *text = path ? login_read_file(path, error) : fetch_text(login, source, error);
    return text ? token_in(text, json_object_get(source, "format"), error) : NULL;
}

char *google_subject_token(const Login *login, const json_t *account, GError **error)
{
    char *token = find_token(login, account, error);
    if (token)
        redact_register_token(token, PROOF_KEPT_FOR);
    else
        fail_context(error, "`credential_source`");
    return token;
}
