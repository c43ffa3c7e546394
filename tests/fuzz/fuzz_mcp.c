#include "api/mcp/protocol.h"
#include "tests/fuzz/fuzz.h"

/* It has neither state nor a repository, so a tool checks its input and then fails. */
static Controller *controller(void)
{
    static Controller made = {.dashboard_url = ""};
    if (!made.store) {
        made.store = store_without_database();
        ReconcilerOptions options = {.mirror.repository = "/dev/null", .branch = "main"};
        made.reconciler = reconciler_new(made.store, &options, NULL);
    }
    return &made;
}

static void check_reply(const json_t *message, const json_t *reply)
{
    json_t *id = json_object_get(message, "id"), *result = json_object_get(reply, "result");
    const json_t *error = json_object_get(reply, "error");
    g_assert_cmpstr(json_text(reply, "jsonrpc"), ==, "2.0");
    g_assert_true(json_equal(json_object_get(reply, "id"), id ? id : json_null()));
    g_assert_true(result ? id && !error : json_int(error, "code") < 0 && json_text(error, "message"));
    if (result && g_str_equal(json_text(message, "method"), "tools/call")) {
        const json_t *content = json_object_get(result, "structuredContent");
        g_assert_true(json_flag(result, "isError") != json_flag(content, "success"));
        g_assert_nonnull(json_text(json_array_get(json_object_get(result, "content"), 0), "text"));
    }
}

/* Every request gets a reply with its id, and a result or an error. A notification gets none. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(json_t) message = json_parse((const char *)data, size, NULL);
    if (!message)
        return 0;
    const char *versions[] = {NULL, "2025-06-18", MCP_CURRENT};
    Caller caller = {"fuzzer", ROLE_OWNER, .may_write = TRUE};
    mcp_subject(message);
    g_autoptr(json_t) reply =
        mcp_answer(controller(), &caller, message, versions[size % G_N_ELEMENTS(versions)]);
    if (reply)
        check_reply(message, reply);
    else
        g_assert_true(!json_text(message, "method") || !json_object_get(message, "id"));
    return 0;
}
