/* A pooler does not tell its mode, so this watches what it does. The two connections take turns, and any of
 * these shows that sessions are shared:
 *
 *   - `own` gets another session than before. A pool that hands its sessions out in rotation shows this.
 *   - `other` gets the session of `own`. An idle pool that reuses the last session shows this.
 *   - `other` sees that someone else has used the session of `own`. A busy pool shows this.
 *
 * A busy pool can pass one round by luck, so there are several. */
#include "core/pg/pooler.h"

#include <poll.h>

#include "core/digest.h"
#include "core/error.h"
#include "core/pg/quote.h"

enum { ROUNDS = 6, FULL_POOL_WAIT_MS = 500 };

typedef struct {
    Pg *own, *other;
    char *question;             /* which session `own` has. No other client sends this text */
    char *session;              /* the first answer */
    gboolean shared, exclusive; /* what has been shown so far */
} Probe;

static void probe_clear(Probe *probe)
{
    g_free(probe->question);
    g_free(probe->session);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Probe, probe_clear)

static gboolean ask_own(Probe *probe, GError **error)
{
    g_autoptr(PGresult) answer = pg_script_query(probe->own, probe->question, error);
    if (!answer)
        return FALSE;
    if (!probe->session)
        probe->session = g_strdup(pg_text(answer, 0, 0));
    probe->shared |= !g_str_equal(probe->session, pg_text(answer, 0, 0));
    return TRUE;
}

static gboolean answers_within(const Pg *pg, int milliseconds)
{
    return poll(&(struct pollfd){.fd = PQsocket(pg_raw(pg)), .events = POLLIN}, 1, milliseconds) > 0;
}

/* A statement that is hidden or not tracked reads as '' or '<…>', and tells nothing. */
static gboolean send_to_other(const Probe *probe, GError **error)
{
    g_autofree char *sql = sql_format(
        "SELECT " PG_SESSION_OF(
            "pg_backend_pid()") " = %L OR EXISTS (SELECT FROM pg_stat_get_activity(%d)"
                                " WHERE " PG_SESSION_OF(
                                    "pid") " = %L AND query NOT IN (%L, '') AND query NOT LIKE '<%%>')",
        probe->session, g_ascii_strtoll(probe->session, NULL, 10), probe->session, probe->question);
    return (PQsendQuery(pg_raw(probe->other), sql) || pg_fail(probe->other, error)) &&
           pg_flush(probe->other, error);
}

static gboolean ask_other(Probe *probe, GError **error)
{
    if (!send_to_other(probe, error))
        return FALSE;
    /* A full pool serves its clients in order. If `own` is served while `other` waits, its session was kept
     * for it. */
    if (!answers_within(probe->other, FULL_POOL_WAIT_MS)) {
        if (!ask_own(probe, error))
            return FALSE;
        probe->exclusive = !answers_within(probe->other, FULL_POOL_WAIT_MS);
        if (probe->exclusive)
            return TRUE;
    }
    g_autoptr(PGresult) answer = pg_last_result(probe->other, error);
    probe->shared |= answer && pg_flag(answer, 0, 0);
    return answer != NULL;
}

gboolean pooler_check_keeps_sessions(Pg *own, Pg *other, GError **error)
{
    g_autofree char *tag = random_hex(16);
    g_auto(Probe) probe = {
        own, other, .question = sql_format("SELECT " PG_SESSION_OF("pg_backend_pid()") " AS weir_%s", tag)};
    /* Some proxies share a session only until its client sets something. This setting is undone at once. */
    if (!pg_script(own, "BEGIN; SET jit = off; ROLLBACK", error) || !ask_own(&probe, error) ||
        !ask_own(&probe, error))
        return FALSE;
    for (guint round = 0; round < ROUNDS && !probe.shared && !probe.exclusive; round++)
        if (!ask_other(&probe, error) || !ask_own(&probe, error))
            return FALSE;
    return !probe.shared ||
           fail_as(
               error, ERROR_INVALID,
               "this address is a pooler in transaction or statement mode, which shares sessions between its"
               " clients; connect to the server itself, or to a pool with `pool_mode = session`");
}
