#include "api/server.h"

#include <errno.h>
#include <microhttpd.h>
#include <netdb.h>
#include <string.h>
#include <unistd.h>

#include "api/http/routes.h"

enum {
    MOST_CONNECTIONS = 900,
    MOST_BUFFERED = 128 << 20, /* across all requests */
    IDLE_SECONDS = 600,
    SLOWEST_SECONDS = 20, /* for a request's headers, and again for its body */
    DRAIN_MS = 5000,
};

struct Server {
    int socket;
    char *url;
    Controller *controller;
    struct MHD_Daemon *daemon;
    gint buffered, in_hand, draining;
    GMutex lock;
    GHashTable *clients;
};

typedef struct {
    int socket;
    gint due; /* the second by which it must have sent more; 0 while it is being served */
} Peer;

typedef struct {
    Request request;
    const HttpRoute *route;
} Exchange;

static gint now_seconds(void)
{
    return (gint)(g_get_monotonic_time() / G_USEC_PER_SEC);
}

static void expect_more(struct MHD_Connection *connection, gboolean expected)
{
    Peer *client = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    g_atomic_int_set(&client->due, expected ? now_seconds() + SLOWEST_SECONDS : 0);
}

static void on_connection(void *context, struct MHD_Connection *connection, void **client,
                          enum MHD_ConnectionNotificationCode code)
{
    Server *server = context;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&server->lock);
    if (code == MHD_CONNECTION_NOTIFY_CLOSED) {
        g_hash_table_remove(server->clients, *client);
        return;
    }
    int socket = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    *client = g_memdup2(&(Peer){socket, now_seconds() + SLOWEST_SECONDS}, sizeof(Peer));
    g_hash_table_add(server->clients, *client);
}

void server_sweep(Server *server)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&server->lock);
    GHashTableIter each;
    Peer *client;
    for (g_hash_table_iter_init(&each, server->clients);
         g_hash_table_iter_next(&each, (gpointer *)&client, NULL);) {
        gint due = g_atomic_int_get(&client->due);
        if (due && due < now_seconds())
            shutdown(client->socket, SHUT_RDWR);
    }
}

static enum MHD_Result send_answer(const Server *server, const Request *request)
{
    if (g_atomic_int_get(&server->draining))
        answer_header(request, "Connection", "close");
    return MHD_queue_response(request->connection, request->status, request->response);
}

static enum MHD_Result on_request(void *context, struct MHD_Connection *connection, const char *path,
                                  const char *method, G_GNUC_UNUSED const char *version, const char *bytes,
                                  size_t *length, void **state)
{
    Server *server = context;
    Exchange *exchange = *state;
    if (!exchange) {
        *state = exchange = g_new0(Exchange, 1);
        g_atomic_int_inc(&server->in_hand);
        exchange->request =
            (Request){server->controller, connection, method, path, .body = g_string_new(NULL)};
        expect_more(connection, TRUE);
        exchange->route = route_admit(&exchange->request);
        return exchange->route ? MHD_YES : send_answer(server, &exchange->request);
    }
    Request *request = &exchange->request;
    if (*length > 0) {
        /* No answer can be sent in the middle of a body, so one that runs over is cut off. */
        if (request->body->len + *length > exchange->route->most_bytes ||
            g_atomic_int_get(&server->buffered) > MOST_BUFFERED)
            return MHD_NO;
        g_atomic_int_add(&server->buffered, (gint)*length);
        g_string_append_len(request->body, bytes, (gssize)*length);
        *length = 0;
        return MHD_YES;
    }
    expect_more(connection, FALSE);
    exchange->route->serve(request);
    return send_answer(server, request);
}

static void on_completed(void *context, struct MHD_Connection *connection, void **state,
                         G_GNUC_UNUSED enum MHD_RequestTerminationCode code)
{
    Server *server = context;
    g_autofree Exchange *exchange = g_steal_pointer(state);
    if (!exchange)
        return;
    expect_more(connection, TRUE);
    g_atomic_int_add(&server->buffered, -(gint)exchange->request.body->len);
    g_atomic_int_add(&server->in_hand, -1);
    g_string_free(exchange->request.body, TRUE);
    json_decref(exchange->request.parameters);
    caller_clear(&exchange->request.caller);
    g_clear_pointer(&exchange->request.response, MHD_destroy_response);
}

/* Routes decode for themselves, so that a name may hold a slash. */
static size_t leave_escaped(G_GNUC_UNUSED void *context, G_GNUC_UNUSED struct MHD_Connection *connection,
                            char *text)
{
    return strlen(text);
}

static gboolean open_socket(Server *server, const struct addrinfo *address)
{
    server->socket = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    return server->socket >= 0 &&
           setsockopt(server->socket, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
           bind(server->socket, address->ai_addr, address->ai_addrlen) == 0;
}

static char *url_of(int socket)
{
    struct sockaddr_storage address = {0};
    socklen_t size = sizeof address;
    char host[NI_MAXHOST] = "", port[NI_MAXSERV] = "";
    if (getsockname(socket, (struct sockaddr *)&address, &size) == 0)
        getnameinfo((struct sockaddr *)&address, size, host, sizeof host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV);
    const char *reachable = g_str_equal(host, "0.0.0.0") ? "127.0.0.1"
                            : g_str_equal(host, "::")    ? "::1"
                                                         : host;
    return g_uri_join(G_URI_FLAGS_NONE, "http", NULL, reachable, (int)strtol(port, NULL, 10), "", NULL, NULL);
}

Server *server_bind(const char *listen, GError **error)
{
    const char *colon = strrchr(listen, ':');
    g_autofree char *host =
        colon ? g_strstrip(g_strdelimit(g_strndup(listen, colon - listen), "[]", ' ')) : NULL;
    struct addrinfo hints = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM}, *address;
    if (!colon || !g_ascii_string_to_unsigned(colon + 1, 10, 0, G_MAXUINT16, NULL, NULL) ||
        getaddrinfo(*host ? host : "0.0.0.0", colon + 1, &hints, &address) != 0)
        return fail_null(error, ERROR_INVALID, "--listen is HOST:PORT, such as 127.0.0.1:8470");
    g_autoptr(Server) server = g_new0(Server, 1);
    server->clients = g_hash_table_new_full(NULL, NULL, g_free, NULL);
    int failure = open_socket(server, address) ? 0 : errno;
    freeaddrinfo(address);
    if (failure)
        return fail_null(error, ERROR_CONFLICT,
                         "cannot listen on %s: %s; choose another address with --listen", listen,
                         g_strerror(failure));
    server->url = url_of(server->socket);
    return g_steal_pointer(&server);
}

const char *server_url(const Server *server)
{
    return server->url;
}

gboolean server_start(Server *server, Controller *controller, GError **error)
{
    server->controller = controller;
    if (listen(server->socket, SOMAXCONN) == 0)
        server->daemon = MHD_start_daemon(
            MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL,
            on_request, server, MHD_OPTION_LISTEN_SOCKET, server->socket, MHD_OPTION_CONNECTION_LIMIT,
            (unsigned)MOST_CONNECTIONS, MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)IDLE_SECONDS,
            MHD_OPTION_NOTIFY_COMPLETED, on_completed, server, MHD_OPTION_NOTIFY_CONNECTION, on_connection,
            server, MHD_OPTION_UNESCAPE_CALLBACK, leave_escaped, NULL, MHD_OPTION_END);
    return server->daemon ||
           fail_as(error, ERROR_CONFLICT, "cannot serve at %s: %s", server->url, g_strerror(errno));
}

void server_drain(Server *server)
{
    if (!server->daemon || g_atomic_int_get(&server->draining))
        return;
    g_atomic_int_set(&server->draining, TRUE);
    MHD_quiesce_daemon(server->daemon);
    shutdown(server->socket, SHUT_RDWR);
    for (guint waited = 0; waited < DRAIN_MS && g_atomic_int_get(&server->in_hand) > 0; waited += 10)
        g_usleep(10 * G_TIME_SPAN_MILLISECOND);
}

void server_free(Server *server)
{
    server_drain(server);
    g_clear_pointer(&server->daemon, MHD_stop_daemon);
    if (server->socket >= 0)
        close(server->socket);
    g_hash_table_unref(server->clients);
    g_free(server->url);
    g_free(server);
}
