#include "api/http/routes.h"

#include <string.h>

#include "api/http/sign_in.h"
#include "api/metrics.h"

#define FLOW_HOOKS "/hooks/flows/"

static Delivery delivery_of(Request *request)
{
    return (Delivery){request_header,     request_parameter,  request,
                      request->body->str, request->body->len, g_get_real_time()};
}

static void serve_flow_hook(Request *request)
{
    g_autoptr(GError) error = NULL;
    Delivery delivery = delivery_of(request);
    const char *token = request->path + strlen(FLOW_HOOKS);
    if (!request_is_post(request))
        return;
    if (intake_accept(request->controller->intake, g_str_is_ascii(token) ? token : "", &delivery, &error)) {
        answer(request, 200, NULL, NULL);
    } else if (error_is(error, ERROR_DENIED) || error_is(error, ERROR_NOT_FOUND)) {
        answer_error(request, error);
    } else {
        /* The sender is a stranger, who is told nothing of the state database. */
        g_debug("a webhook was not stored: %s", error->message);
        answer_problem(request, 503, "unavailable", "the event was not stored; send it again");
    }
}

/* The payload is only a hint: Weir fetches from its own repository whatever it says. */
static void serve_git_hook(Request *request)
{
    const Controller *controller = request->controller;
    Delivery delivery = delivery_of(request);
    if (!request_is_post(request))
        return;
    if (!controller->git_hook_secret || !forge_hook_is_signed(&delivery, controller->git_hook_secret)) {
        answer_problem(request, 401, "unauthorized",
                       "the hook is not signed with the secret in WEIR_GIT_HOOK_SECRET");
        return;
    }
    reconciler_wake(controller->reconciler);
    answer(request, 202, NULL, NULL);
}

static void serve_health(Request *request)
{
    answer(request, 200, "text/plain", g_strdup("ok\n"));
}

/* Ready means that a webhook could be stored. Git, sources and warehouses have no say. */
static void serve_readiness(Request *request)
{
    gboolean ready = store_is_reachable(request->controller->store);
    answer(request, ready ? 200 : 503, "text/plain",
           g_strdup(ready ? "ok\n" : "the state database is not reachable\n"));
}

static void serve_metrics(Request *request)
{
    g_autoptr(GError) error = NULL;
    char *text = metrics_text(request->controller->store, &error);
    if (text)
        answer(request, 200, "text/plain; version=0.0.4; charset=utf-8", text);
    else
        answer_error(request, error);
}

static const HttpRoute ROUTES[] = {
    {FLOW_HOOKS "*", ADMITS_ANYONE, 5 << 20, serve_flow_hook},
    {"/hooks/git", ADMITS_ANYONE, 25 << 20, serve_git_hook},
    {"/healthz", ADMITS_ANYONE, 0, serve_health},
    {"/readyz", ADMITS_ANYONE, 0, serve_readiness},
    {"/metrics", ADMITS_SCRAPERS, 0, serve_metrics},
    {"/api/v1/*", ADMITS_CALLERS, 32 << 20, serve_rest},
    {"/mcp", ADMITS_CALLERS, 32 << 20, serve_mcp},
    {"/session", ADMITS_OWN_SITE, 4 << 10, serve_session},
    {"/*", ADMITS_ANYONE, 0, serve_dashboard},
};

static const HttpRoute *find_route(const char *path)
{
    for (guint i = 0; i < G_N_ELEMENTS(ROUTES); i++) {
        gsize length = strcspn(ROUTES[i].path, "*");
        if (strncmp(path, ROUTES[i].path, length + !ROUTES[i].path[length]) == 0)
            return &ROUTES[i];
    }
    return NULL;
}

static gboolean is_admitted(Request *request, Admits admits)
{
    g_autoptr(GError) error = NULL;
    if (admits != ADMITS_ANYONE && !request_is_same_origin(request)) {
        answer_problem(request, 403, "forbidden", "requests from another site's page are refused");
        return FALSE;
    }
    if (admits < ADMITS_CALLERS ||
        (admits == ADMITS_SCRAPERS &&
         secret_equals(request_bearer_token(request), request->controller->metrics_token)) ||
        request_identify(request, &error))
        return TRUE;
    answer_error(request, error);
    answer_header(request, "WWW-Authenticate", "Bearer");
    return FALSE;
}

const HttpRoute *route_admit(Request *request)
{
    const HttpRoute *route = find_route(request->path);
    const char *length = request_header(request, "Content-Length");
    gboolean too_large = route && length && g_ascii_strtoull(length, NULL, 10) > route->most_bytes;
    if (!route || (too_large && route->most_bytes == 0)) {
        answer_problem(request, 404, "not_found", "nothing is served at this address");
    } else if (too_large) {
        g_autofree char *size = g_format_size_full(route->most_bytes, G_FORMAT_SIZE_IEC_UNITS);
        g_autofree char *message = g_strdup_printf("the body is larger than the limit of %s", size);
        answer_problem(request, 413, "invalid_input", message);
    } else if (is_admitted(request, route->admits)) {
        return route;
    }
    return NULL;
}
