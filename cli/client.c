#include "cli/client.h"

#include <stdio.h>
#include <string.h>

#include "api/access/tokens.h"
#include "cli/data_folder.h"
#include "cli/output.h"
#include "core/strv.h"

enum { LONGEST_CALL = 900, LARGEST_REPLY = 512 << 20, LARGEST_PAGE = 1000 };

struct Client {
    HttpClient *http;
    char *url, *authorization;
};

static char *read_line(const char *folder, const char *name)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);
    char *text;
    return g_file_get_contents(path, &text, NULL, NULL) ? g_strstrip(text) : NULL;
}

static char *environment(const char *name)
{
    const char *value = g_getenv(name);
    return value && *value ? g_strstrip(g_strdup(value)) : NULL;
}

static Client *client_open(const Arguments *arguments, gboolean is_agent, GError **error)
{
    g_autofree char *folder = data_folder(arguments);
    g_autofree char *local_url = read_line(folder, URL_FILE);
    g_autofree char *url = environment("WEIR_URL");
    g_autofree char *token = environment("WEIR_TOKEN");
    if (!url && !local_url)
        return fail_null(error, ERROR_NOT_FOUND,
                         "no controller is running with the data folder %s;"
                         " start one with `weir serve`, or set WEIR_URL and WEIR_TOKEN",
                         folder);
    if (url && g_str_has_suffix(url, "/"))
        url[strlen(url) - 1] = '\0';
    gboolean is_owners = !token;
    if (!token)
        token = environment("WEIR_ADMIN_TOKEN");
    /* The local token goes to the local controller alone. */
    if (!token && (!url || g_strcmp0(url, local_url) == 0))
        token = read_line(folder, TOKEN_FILE);
    if (!token)
        return fail_null(error, ERROR_DENIED, "set WEIR_TOKEN to a token of the controller at %s",
                         url ? url : local_url);
    g_autofree char *agents = is_agent && is_owners ? token_for_agent(token) : NULL;
    Client *client = g_new0(Client, 1);
    *client = (Client){http_client_new(NULL), g_strdup(url ? url : local_url),
                       g_strconcat("Authorization: Bearer ", agents ? agents : token, NULL)};
    return client;
}

Client *client_new(const Arguments *arguments, GError **error)
{
    return client_open(arguments, FALSE, error);
}

Client *client_new_for_agent(const Arguments *arguments, GError **error)
{
    return client_open(arguments, TRUE, error);
}

void client_free(Client *client)
{
    http_client_free(client->http);
    g_free(client->url);
    g_free(client->authorization);
    g_free(client);
}

/* Moves out of `input` what goes into the address. */
static char *path_of(const Operation *operation, json_t *input)
{
    GString *url = g_string_new("/api/v1");
    g_auto(GStrv) pieces = g_strsplit_set(operation->path, "{}", -1);
    for (guint i = 0; pieces[i]; i++) {
        const char *value = i % 2 ? json_text(input, pieces[i]) : NULL;
        if (value)
            g_string_append_uri_escaped(url, value, NULL, FALSE);
        else
            g_string_append(url, pieces[i]);
        json_object_del(input, pieces[i]);
    }
    if (!g_str_equal(operation->method, "GET"))
        return g_string_free(url, FALSE);
    const char *name, *separator = "?";
    json_t *value;
    json_object_foreach(input, name, value) {
        g_autofree char *text =
            json_is_string(value) ? g_strdup(json_string_value(value)) : json_to_text(value);
        g_string_append_printf(url, "%s%s=", separator, name);
        g_string_append_uri_escaped(url, text, NULL, FALSE);
        separator = "&";
    }
    return g_string_free(url, FALSE);
}

HttpReply *client_send(Client *client, const char *method, const char *path, GStrv headers, const char *body,
                       GError **error)
{
    g_autofree char *url = g_strconcat(client->url, path, NULL);
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_strv_builder_add_many(builder, client->authorization, "Content-Type: application/json", NULL);
    FOR_EACH_STRING(header, headers)
        g_strv_builder_add(builder, header);
    g_auto(GStrv) all = g_strv_builder_end(builder);
    HttpRequest request = {.method = method,
                           .url = url,
                           .headers = STRV(all),
                           .body = body,
                           .body_length = body ? strlen(body) : 0,
                           .seconds = LONGEST_CALL,
                           .max_bytes = LARGEST_REPLY};
    HttpReply *reply = http_send(client->http, &request, error);
    if (!reply)
        fail_context(error, "cannot reach the controller at %s (is `weir serve` running?)", client->url);
    return reply;
}

json_t *client_call(Client *client, const char *name, json_t *input, GError **error)
{
    g_autoptr(json_t) taken = input;
    if (!taken)
        return fail_null(error, ERROR_INVALID, "an argument is not valid UTF-8");
    const Operation *operation = operation_find(name);
    g_autofree char *path = path_of(operation, taken);
    g_autofree char *body = g_str_equal(operation->method, "GET") ? NULL : json_to_text(taken);
    g_autoptr(HttpReply) reply = client_send(client, operation->method, path, NULL, body, error);
    if (!reply)
        return NULL;
    g_autoptr(json_t) result = json_parse(reply->body->str, reply->body->len, NULL);
    if (reply->status == 200 && result)
        return g_steal_pointer(&result);
    ErrorCode code = reply->status >= 500 ? ERROR_TRANSIENT : ERROR_INVALID;
    return json_text(result, "error")
               ? fail_null(error, code, "%s", json_text(result, "error"))
               : fail_null(error, code, "%s answered %ld, and not as Weir does; check WEIR_URL", client->url,
                           reply->status);
}

json_t *client_list(Client *client, const char *name, const char *key, json_t *input, GError **error)
{
    g_autoptr(json_t) taken = input;
    g_autoptr(json_t) all = json_pack("{s[]}", key);
    json_object_set_new(taken, "limit", json_integer(LARGEST_PAGE));
    do {
        g_autoptr(json_t) page = client_call(client, name, json_copy(taken), error);
        if (!page)
            return NULL;
        json_array_extend(json_object_get(all, key), json_object_get(page, key));
        json_object_set(taken, "after", json_object_get(page, "next"));
    } while (!json_is_null(json_object_get(taken, "after")));
    return g_steal_pointer(&all);
}

int list_command(const Arguments *arguments, const char *name, const char *key, json_t *input, Show show,
                 GError **error)
{
    g_autoptr(json_t) taken = input;
    g_autoptr(Client) client = client_new(arguments, error);
    g_autoptr(json_t) result = client ? client_list(client, name, key, g_steal_pointer(&taken), error) : NULL;
    return result ? show_result(arguments, result, show) : EXIT_FAILURE;
}

int show_result(const Arguments *arguments, const json_t *result, Show show)
{
    if (!flag_is_set(arguments, "json"))
        return show(result);
    json_dumpf(result, stdout, JSON_INDENT(2));
    putchar('\n');
    output_silence();
    return show(result);
}

int client_command(const Arguments *arguments, const char *operation, json_t *input, Show show,
                   GError **error)
{
    g_autoptr(json_t) taken = input;
    g_autoptr(Client) client = client_new(arguments, error);
    g_autoptr(json_t) result = client ? client_call(client, operation, g_steal_pointer(&taken), error) : NULL;
    return result ? show_result(arguments, result, show) : EXIT_FAILURE;
}
