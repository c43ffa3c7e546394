#include "connectors/mysql/connector.h"

#include "connectors/mysql/address.h"
#include "connectors/mysql/catalog.h"
#include "connectors/mysql/locks.h"
#include "connectors/mysql/query.h"
#include "connectors/mysql/statement.h"
#include "connectors/mysql/table.h"
#include "core/error.h"
#include "core/landmarks.h"

typedef struct {
    Source base;
    Maria *db;
    char *url, *database; /* for a lookout's connection */
} MariaSource;

static const Setting SETTINGS[] = {
    {"url", "mysql://USER:PASSWORD@HOST:PORT/DATABASE", .required = TRUE, .secret = TRUE,
     .address = &MARIA_ADDRESS_RULE},
    {"read_only", "true says that no flow may write to this connection, as none can", .required = FALSE},
    {0},
};

static Maria *session_of(Source *source)
{
    return ((MariaSource *)source)->db;
}

static Source *open_source(const Connector *connector, const json_t *config, const char *database,
                           const Host *host, GError **error)
{
    Maria *db = maria_connect(json_text(config, "url"), database, host, error);
    if (!db)
        return NULL;
    MariaSource *source = g_new(MariaSource, 1);
    *source = (MariaSource){{connector}, db, g_strdup(json_text(config, "url")), g_strdup(database)};
    return &source->base;
}

static void close_source(Source *base)
{
    MariaSource *source = (MariaSource *)base;
    maria_close(source->db);
    g_free(source->url);
    g_free(source->database);
    g_free(source);
}

/* MariaDB lets a user whose password has expired log in and SET, and nothing more. */
static gboolean check(Source *source, GError **error)
{
    return maria_run(session_of(source), "DO 1", error);
}

/* Both the clock and the uptime are as of the statement's start, so their difference never varies. */
#define ASK_SERVER(schema)                                                                                   \
    "SELECT CONCAT_WS(' ', @@hostname, @@port, @@server_id, UNIX_TIMESTAMP() - variable_value, DATABASE())"  \
    " AS server FROM " schema ".global_status WHERE variable_name = 'Uptime'"

/* A server that will not say is known by its address alone. */
static gboolean add_server(Maria *db, json_t *landmarks, GError **error)
{
    const char *sql =
        mariadb_connection(db->mysql) ? ASK_SERVER("information_schema") : ASK_SERVER("performance_schema");
    g_autoptr(GError) failure = NULL;
    g_autoptr(json_t) rows = maria_query(db, sql, NULL, &failure);
    json_object_update(landmarks, json_array_get(rows, 0));
    return rows || maria_run(db, "DO 1", NULL) || fail_with(error, &failure);
}

static gboolean add_landmarks(Source *source, json_t *landmarks, GError **error)
{
    const MYSQL *mysql = session_of(source)->mysql;
    const char *database = mysql->db ? mysql->db : "";
    g_autofree char *host = g_ascii_strdown(mysql->host, -1);
    g_autofree char *address = g_strdup_printf("%s %u %s", host, mysql->port, database);
    landmarks_add_address(landmarks, address);
    landmarks_describe(landmarks, "database `%s` at %s:%u", database, host, mysql->port);
    return add_server(session_of(source), landmarks, error);
}

static Catalog *discover(Source *source, GError **error)
{
    return maria_discover(session_of(source), error);
}

static Entity *describe(Source *source, const char *name, const Query *query, GError **error)
{
    if (query)
        return maria_describe_query(session_of(source), name, query, error);
    g_autoptr(MariaTable) table = maria_describe_table(session_of(source), name, error);
    return table ? g_steal_pointer(&table->entity) : NULL;
}

static gboolean read_entity(Source *base, const ReadRequest *request, G_GNUC_UNUSED json_t **watermark,
                            GError **error)
{
    const MariaSource *source = (MariaSource *)base;
    Maria *db = source->db;
    maria_set_subject(db, request->entity->name);
    db->lookout = maria_lookout_new(db, source->url, source->database, request, error);
    gboolean ok =
        db->lookout && maria_begin_snapshot(db, error) &&
        (request->query ? maria_read_query(db, request, error) : maria_read_table(db, request, error)) &&
        maria_end_snapshot(db, error);
    if (!ok && db->lookout)
        lookout_hang_up(db->lookout);
    g_clear_pointer(&db->lookout, lookout_free);
    return ok;
}

const Connector mysql_connector = {
    .name = "mysql",
    .description = "Tables, views and queries of a MySQL or MariaDB database",
    .settings = SETTINGS,
    .takes_queries = TRUE,
    .holds_snapshot = TRUE,
    .open = open_source,
    .close = close_source,
    .check = check,
    .add_landmarks = add_landmarks,
    .discover = discover,
    .describe = describe,
    .read = read_entity,
};
