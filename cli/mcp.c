/* weir mcp: MCP on standard input and output. It passes each message to the controller, where the protocol
 * lives. */
#include <stdio.h>

#include "api/mcp/protocol.h"
#include "cli/client.h"

static GStrv headers_for(const json_t *message)
{
    const char *const pairs[][2] = {{"MCP-Protocol-Version: ", mcp_stated_version(message)},
                                    {"Mcp-Method: ", json_text(message, "method")},
                                    {"Mcp-Name: ", mcp_subject(message)}};
    GStrv headers = g_new0(char *, G_N_ELEMENTS(pairs) + 1);
    for (guint i = 0, count = 0; pairs[0][1] && i < G_N_ELEMENTS(pairs); i++)
        if (pairs[i][1])
            headers[count++] = g_strconcat(pairs[i][0], pairs[i][1], NULL);
    return headers;
}

/* The controller is found anew for each message, so that it may start or move while the agent runs. */
static json_t *relay(const Arguments *arguments, const char *line)
{
    g_autoptr(json_t) message = json_parse(line, strlen(line), NULL);
    g_auto(GStrv) headers = headers_for(message);
    g_autoptr(GError) error = NULL;
    g_autoptr(Client) client = client_new_for_agent(arguments, &error);
    g_autoptr(HttpReply) reply = client ? client_send(client, "POST", "/mcp", headers, line, &error) : NULL;
    g_autoptr(json_t) answer = reply ? json_parse(reply->body->str, reply->body->len, NULL) : NULL;
    if (json_text(answer, "jsonrpc") || json_is_array(answer))
        return g_steal_pointer(&answer);
    if (!json_object_get(message, "id") || !json_text(message, "method"))
        return NULL;
    const char *reason = error ? error->message : json_text(answer, "error");
    return mcp_error(message, RPC_INTERNAL_ERROR,
                     reason ? reason : "the answer is not Weir's; check WEIR_URL");
}

static int serve_stdio(const Arguments *arguments, G_GNUC_UNUSED GError **error)
{
    g_autofree char *line = NULL;
    for (size_t size = 0; getline(&line, &size, stdin) >= 0;) {
        g_autoptr(json_t) reply = *g_strstrip(line) ? relay(arguments, line) : NULL;
        g_autofree char *text = json_to_text(reply);
        if (text && (puts(text) < 0 || fflush(stdout) != 0))
            return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}

const Command MCP_COMMANDS[] = {
    COMMAND("mcp", "", serve_stdio, "Serve MCP on standard input and output, for an agent.",
            "WEIR_TOKEN=… weir mcp", FLAGS(DATA_DIR_FLAG)),
    {0},
};
