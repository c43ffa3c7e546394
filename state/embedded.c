#include "state/embedded.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/digest.h"
#include "core/error.h"
#include "core/pg/connect.h"
#include "core/pg/quote.h"
#include "core/private_file.h"
#include "state/postmaster.h"

enum { WAIT_STEP = 10 * G_TIME_SPAN_MILLISECOND, STOP_SECONDS = 60, START_SECONDS = 600 };

static const char *const DATABASES[] = {
    [DATABASE_STATE] = "weir_state", [DATABASE_SECRETS] = "weir_secrets", [DATABASE_LOCAL] = "weir_local"};

struct Embedded {
    ServerHome home;
    char *seed; /* every role's password is derived from it */
    GPid pid;
};

static char *password_of(const Embedded *server, const char *role)
{
    g_autofree char *text = g_strconcat(role, ":", server->seed, NULL);
    return digest_hex(text, 48);
}

static char *url_of(const Embedded *server, const char *role, const char *database)
{
    g_autofree char *password = password_of(server, role);
    g_autofree char *folder = server_home_socket_dir(&server->home);
    g_autofree char *host = g_uri_escape_string(folder, "/", FALSE);
    return g_strdup_printf("postgresql://%s:%s@/%s?host=%s&port=5432", role, password, database, host);
}

char *embedded_url(const Embedded *server, EmbeddedDatabase database)
{
    return url_of(server, DATABASES[database], DATABASES[database]);
}

static gboolean is_ready(const Embedded *server)
{
    g_autofree char *url = url_of(server, "admin", "postgres");
    return PQping(url) == PQPING_OK;
}

static gboolean has_exited(Embedded *server)
{
    if (server->pid && waitpid(server->pid, NULL, WNOHANG) != 0)
        server->pid = 0;
    return server->pid == 0;
}

static gboolean start(Embedded *server, GError **error)
{
    if (!postmaster_start(&server->home, &server->pid, error))
        return FALSE;
    for (gint64 waited = 0; !is_ready(server); waited += WAIT_STEP) {
        if (has_exited(server) || waited > START_SECONDS * G_TIME_SPAN_SECOND)
            return fail_as(error, ERROR_TRANSIENT, "the embedded database did not start; see %s/log",
                           server->home.path);
        g_usleep(WAIT_STEP);
    }
    return TRUE;
}

/* The last statement says that the work is done, so an interrupted first start is picked up again. */
static gboolean make_database(const Embedded *server, Pg *admin, const char *name, GError **error)
{
    g_autoptr(PGresult) found = pg_query(
        admin,
        "SELECT to_regrole($1) IS NOT NULL, EXISTS (SELECT FROM pg_database WHERE datname = $1::text),"
        "       EXISTS (SELECT FROM pg_roles WHERE rolname = $1::text AND rolcanlogin)",
        PG_ARGS(name), error);
    if (!found || pg_flag(found, 0, 2))
        return found != NULL;
    g_autofree char *password = password_of(server, name);
    g_autofree char *role = sql_format("CREATE ROLE %I PASSWORD %L", name, password);
    g_autofree char *database = sql_format("CREATE DATABASE %I OWNER %I", name, name);
    g_autofree char *open = sql_format("REVOKE ALL ON DATABASE %I, postgres, template1 FROM PUBLIC;"
                                       "ALTER ROLE %I LOGIN",
                                       name, name);
    return (pg_flag(found, 0, 0) || pg_script(admin, role, error)) &&
           (pg_flag(found, 0, 1) || pg_script(admin, database, error)) && pg_script(admin, open, error);
}

static gboolean make_databases(const Embedded *server, GError **error)
{
    g_autofree char *url = url_of(server, "admin", "postgres");
    g_autoptr(Pg) admin = pg_connect(&(PgOptions){.url = url, .patience = PG_PATIENCE_CONTROL}, error);
    if (!admin)
        return fail_context(error, "the embedded database in %s", server->home.path);
    for (guint i = 0; i < G_N_ELEMENTS(DATABASES); i++)
        if (!make_database(server, admin, DATABASES[i], error))
            return FALSE;
    return TRUE;
}

/* After a `kill -9` of Weir, its server takes a moment to shut down. */
static gboolean wait_for_lock(const Embedded *server, gboolean share, gboolean *locked, GError **error)
{
    for (gint64 waited = 0; !(*locked = flock(server->home.fd, LOCK_EX | LOCK_NB) == 0);
         waited += WAIT_STEP) {
        if (share && is_ready(server))
            break;
        if (waited > STOP_SECONDS * G_TIME_SPAN_SECOND)
            return fail_as(error, ERROR_CONFLICT, "another PostgreSQL is still using %s; stop it first",
                           server->home.path);
        g_usleep(WAIT_STEP);
    }
    return TRUE;
}

Embedded *embedded_open(const char *data_dir, gboolean share, GError **error)
{
    g_autoptr(Embedded) server = g_new0(Embedded, 1);
    g_autofree char *home = g_build_filename(data_dir, "postgres", NULL);
    g_autofree char *seed_file = g_build_filename(data_dir, "postgres.secret", NULL);
    gboolean locked;
    if (!server_home_open(&server->home, home, error))
        return NULL;
    server->seed = private_file_secret(seed_file, error);
    if (!server->seed || !wait_for_lock(server, share, &locked, error))
        return NULL;
    g_autofree char *password = password_of(server, "admin");
    gboolean ok = !locked || (postmaster_initialise(&server->home, password, error) && start(server, error) &&
                              make_databases(server, error));
    return ok ? g_steal_pointer(&server) : NULL;
}

gboolean embedded_revive(Embedded *server, GError **error)
{
    if (!has_exited(server))
        return TRUE;
    g_warning("the embedded database stopped; starting it again");
    /* Opening the folder anew drops this process's share of the lock, so that getting it again proves that
     * the old server's last process is gone. The descriptor keeps its number, which URLs may hold. */
    int fresh = open(server->home.path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    dup3(fresh, server->home.fd, O_CLOEXEC);
    close(fresh);
    gboolean locked;
    return wait_for_lock(server, FALSE, &locked, error) && start(server, error);
}

void embedded_close(Embedded *server)
{
    if (server->pid)
        postmaster_stop(server->pid);
    server_home_close(&server->home);
    g_free(server->seed);
    g_free(server);
}
