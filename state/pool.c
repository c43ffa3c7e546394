#include "state/pool.h"

#include "core/error.h"
#include "core/pg/connect.h"
#include "core/pg/quote.h"

struct Pool {
    char *label, *url, *schema;
    GMutex lock;
    GCond returned;
    GQueue idle;
    guint unlent;
};

Pool *pool_new(const char *label, const char *url, const char *schema, guint size)
{
    Pool *pool = g_new0(Pool, 1);
    pool->label = g_strdup(label);
    pool->url = g_strdup(url);
    pool->schema = g_strdup(schema);
    pool->unlent = size;
    return pool;
}

void pool_free(Pool *pool)
{
    g_queue_clear_full(&pool->idle, (GDestroyNotify)pg_close);
    g_free(pool->label);
    g_free(pool->url);
    g_free(pool->schema);
    g_free(pool);
}

const char *pool_schema(const Pool *pool)
{
    return pool->schema;
}

Pg *pool_connect(Pool *pool, GError **error)
{
    /* The timeout frees the locks of a replica that froze inside a transaction. Commits are always flushed,
     * whatever the server's default, because an acknowledged webhook must be on disk. */
    g_autofree char *settings =
        sql_format("SET search_path = %I; SET idle_in_transaction_session_timeout = '10s';"
                   "SET application_name = '" POOL_SESSION_NAME "';"
                   "SELECT set_config('synchronous_commit', 'on', false) WHERE "
                   "current_setting('synchronous_commit') = 'off'",
                   pool->schema);
    PgOptions options = {
        .url = pool->url, .patience = PG_PATIENCE_CONTROL, .oldest_major = 15, .from_operator = TRUE};
    g_autoptr(Pg) pg = pg_connect(&options, error);
    if (pg && pg_script(pg, settings, error))
        return g_steal_pointer(&pg);
    fail_context(error, "cannot reach the %s", pool->label);
    return NULL;
}

static gboolean reserve_connection(Pool *pool, Pg **idle, GError **error)
{
    gint64 deadline = g_get_monotonic_time() + PG_PATIENCE_CONTROL * G_TIME_SPAN_SECOND;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&pool->lock);
    while (pool->unlent == 0)
        if (!g_cond_wait_until(&pool->returned, &pool->lock, deadline))
            return fail_as(error, ERROR_TRANSIENT, "every connection to the %s is busy", pool->label);
    pool->unlent--;
    *idle = g_queue_pop_head(&pool->idle);
    return TRUE;
}

Session pool_session(Pool *pool, GError **error)
{
    Session session = {0};
    if (!reserve_connection(pool, &session.pg, error))
        return session;
    session.pool = pool;
    if (session.pg && !pg_is_idle(session.pg))
        g_clear_pointer(&session.pg, pg_close);
    if (!session.pg)
        session.pg = pool_connect(pool, error);
    return session;
}

Session pool_transaction(Pool *pool, GError **error)
{
    Session session = pool_session(pool, error);
    if (session.pg && !pg_script(session.pg, "BEGIN", error))
        session_clear(&session);
    return session;
}

void session_clear(Session *session)
{
    Pool *pool = g_steal_pointer(&session->pool);
    Pg *pg = g_steal_pointer(&session->pg);
    if (!pool)
        return;
    if (pg)
        pg_end(pg, FALSE, NULL);
    if (pg && PQtransactionStatus(pg_raw(pg)) != PQTRANS_IDLE)
        g_clear_pointer(&pg, pg_close);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&pool->lock);
    if (pg)
        g_queue_push_head(&pool->idle, pg);
    pool->unlent++;
    g_cond_signal(&pool->returned);
}

PGresult *pool_query(Pool *pool, const char *sql, PgArgs args, GError **error)
{
    g_auto(Session) session = pool_session(pool, error);
    return session.pg ? pg_query(session.pg, sql, args, error) : NULL;
}

gboolean pool_run(Pool *pool, const char *sql, PgArgs args, GError **error)
{
    g_autoptr(PGresult) result = pool_query(pool, sql, args, error);
    return result != NULL;
}

json_t *pool_json(Pool *pool, const char *sql, PgArgs args, GError **error)
{
    g_auto(Session) session = pool_session(pool, error);
    return session.pg ? pg_query_json(session.pg, sql, args, error) : NULL;
}

json_t *pool_rows(Pool *pool, const char *sql, PgArgs args, GError **error)
{
    g_autofree char *whole = g_strdup_printf("SELECT coalesce(json_agg(found), '[]') FROM (%s) found", sql);
    return pool_json(pool, whole, args, error);
}
