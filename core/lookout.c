#include "core/lookout.h"

#include <fcntl.h>
#include <unistd.h>

#include "core/error.h"
#include "core/network.h"

enum {
    FIRST_LOOK_AFTER = G_USEC_PER_SEC / 2,
    LOOK_EVERY = G_USEC_PER_SEC,
    /* A little under two looks, so that the third is never too early by a hair. */
    LONGEST_HOLD_UP = 2 * LOOK_EVERY - G_USEC_PER_SEC / 10,
    LINGER = 2 * G_USEC_PER_SEC,
    LONGEST_GOODBYE = 2 * G_USEC_PER_SEC,
};

/* One stretch of being busy: a statement, or a transaction. Times are by the monotonic clock. */
typedef struct {
    gint64 began, next_look; /* 0 while the work is idle */
    gint64 first_waiter;     /* when one was first seen, or 0 */
    Party holder;
} Stretch;

struct Lookout {
    const LookoutDriver *driver;
    gpointer context;
    Host host;
    GThread *thread;
    gint stopped;
    gboolean is_connected, has_warned; /* the thread's own */

    GMutex lock; /* for what follows */
    GCond changed;
    json_t *sockets; /* by session. They are copies, since a library closes its own when it likes */
    Stretch stretch;
    gint64 last_look; /* when it ended; 0 before the first */
    Party gave_way_to;
    json_t *to_end; /* sessions that have been hung up on, until the thread has ended them */
};

static void party_clear(Party *party)
{
    g_clear_pointer(&party->session, g_free);
    g_clear_pointer(&party->table, g_free);
}

static void party_move(Party *to, Party *from)
{
    party_clear(to);
    *to = *from;
    *from = (Party){0};
}

static gboolean is_stopped(const Host *host)
{
    return g_atomic_int_get(&((Lookout *)host->context)->stopped);
}

static json_t *session_names(const Lookout *lookout)
{
    json_t *names = json_array(), *fd;
    const char *name;
    json_object_foreach(lookout->sockets, name, fd)
        json_array_append_new(names, json_string(name));
    return names;
}

/* Waiters need not be the same, nor there at every look: a migration may try again and again, each time with
 * a short timeout. */
static gboolean has_held_up_others(Stretch *stretch, const Sighting *found, gint64 looked)
{
    if (!found->waiter.session)
        return FALSE;
    if (!stretch->first_waiter)
        stretch->first_waiter = looked;
    return g_get_monotonic_time() - stretch->first_waiter >= LONGEST_HOLD_UP;
}

static void disconnect(Lookout *lookout)
{
    lookout->driver->disconnect(lookout->context);
    lookout->is_connected = FALSE;
}

static gboolean connect_if_needed(Lookout *lookout, GError **error)
{
    lookout->is_connected =
        lookout->is_connected || lookout->driver->connect(lookout->context, &lookout->host, error);
    return lookout->is_connected;
}

static void look_outside(Lookout *lookout, const json_t *sessions, Sighting *found)
{
    g_autoptr(GError) error = NULL;
    if (connect_if_needed(lookout, &error) &&
        lookout->driver->look(lookout->context, sessions, found, &error))
        return;
    disconnect(lookout);
    if (!lookout->has_warned && !error_is(error, ERROR_CANCELLED))
        g_warning("cannot see whether others wait for Weir's locks, which takes a further connection: %s",
                  error->message);
    lookout->has_warned = TRUE;
}

/* Whatever took the work's connection may have taken the lookout's too, so a new one gets a try. */
static void end_outside(Lookout *lookout, const json_t *sessions)
{
    const LookoutDriver *driver = lookout->driver;
    if (lookout->is_connected && driver->end_sessions(lookout->context, sessions, NULL))
        return;
    disconnect(lookout);
    if (!connect_if_needed(lookout, NULL) || !driver->end_sessions(lookout->context, sessions, NULL))
        disconnect(lookout);
}

/* The functions from here to keep_watch() are called with the lock held, and let go of it while they wait for
 * the server. */
static void hang_up(Lookout *lookout)
{
    const char *name;
    json_t *fd;
    json_object_foreach(lookout->sockets, name, fd)
        network_cut((int)json_integer_value(fd));
    gboolean was_long = lookout->stretch.began && lookout->last_look > lookout->stretch.began;
    if (was_long && !lookout->to_end)
        lookout->to_end = session_names(lookout);
    lookout->stretch.began = lookout->stretch.next_look = 0;
    g_cond_broadcast(&lookout->changed);
}

static void end_sessions(Lookout *lookout)
{
    g_mutex_unlock(&lookout->lock);
    end_outside(lookout, lookout->to_end);
    g_mutex_lock(&lookout->lock);
    g_clear_pointer(&lookout->to_end, json_decref);
    g_cond_broadcast(&lookout->changed);
}

static void look(Lookout *lookout)
{
    Stretch *stretch = &lookout->stretch;
    gint64 began = stretch->began, now = g_get_monotonic_time();
    g_autoptr(json_t) sessions = session_names(lookout);
    Sighting found = {0};
    stretch->next_look = now + LOOK_EVERY;
    g_mutex_unlock(&lookout->lock);
    look_outside(lookout, sessions, &found);
    g_mutex_lock(&lookout->lock);
    lookout->last_look = g_get_monotonic_time();
    g_cond_broadcast(&lookout->changed);
    if (stretch->began == began && found.holder.session)
        party_move(&stretch->holder, &found.holder);
    if (stretch->began == began && has_held_up_others(stretch, &found, now)) {
        party_move(&lookout->gave_way_to, &found.waiter);
        hang_up(lookout);
    }
    party_clear(&found.waiter);
    party_clear(&found.holder);
}

/* Work that begins does not wake this thread, which would cost every statement a system call. It is found
 * within the time that it has to last anyway. */
static gpointer keep_watch(gpointer data)
{
    Lookout *lookout = data;
    g_mutex_lock(&lookout->lock);
    while (!is_stopped(&lookout->host)) {
        gint64 now = g_get_monotonic_time(), due = lookout->stretch.next_look,
               next_check = now + FIRST_LOOK_AFTER;
        if (lookout->to_end)
            end_sessions(lookout);
        else if (due && due <= now)
            look(lookout);
        else if (lookout->is_connected && now - lookout->last_look > LINGER)
            disconnect(lookout);
        else
            g_cond_wait_until(&lookout->changed, &lookout->lock, due ? MIN(due, next_check) : next_check);
    }
    g_mutex_unlock(&lookout->lock);
    disconnect(lookout);
    return NULL;
}

Lookout *lookout_new(const LookoutDriver *driver, gpointer context)
{
    Lookout *lookout = g_new(Lookout, 1);
    *lookout =
        (Lookout){driver, context, {.cancelled = is_stopped, .context = lookout}, .sockets = json_object()};
    lookout->thread = g_thread_new("lookout", keep_watch, lookout);
    return lookout;
}

void lookout_free(Lookout *lookout)
{
    gint64 deadline = g_get_monotonic_time() + LONGEST_GOODBYE;
    g_mutex_lock(&lookout->lock);
    gboolean in_time = TRUE;
    while (in_time && lookout->to_end)
        in_time = g_cond_wait_until(&lookout->changed, &lookout->lock, deadline);
    g_autoptr(json_t) sessions = session_names(lookout);
    g_atomic_int_set(&lookout->stopped, TRUE);
    g_cond_broadcast(&lookout->changed);
    g_mutex_unlock(&lookout->lock);
    /* Before waiting for the thread, since a copy of a socket keeps its session open. */
    FOR_EACH_JSON(name, sessions)
        lookout_remove(lookout, json_string_value(name));
    g_thread_join(lookout->thread);
    lookout->driver->free(lookout->context);
    json_decref(lookout->sockets);
    json_decref(lookout->to_end);
    party_clear(&lookout->stretch.holder);
    party_clear(&lookout->gave_way_to);
    g_free(lookout);
}

void lookout_add(Lookout *lookout, const char *session, int fd)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lookout->lock);
    json_object_set_new(lookout->sockets, session, json_integer(fcntl(fd, F_DUPFD_CLOEXEC, 0)));
}

void lookout_remove(Lookout *lookout, const char *session)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lookout->lock);
    if (json_object_get(lookout->sockets, session))
        close((int)json_int(lookout->sockets, session));
    json_object_del(lookout->sockets, session);
}

void lookout_set_busy(Lookout *lookout, gboolean busy)
{
    gint64 now = g_get_monotonic_time();
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lookout->lock);
    party_clear(&lookout->stretch.holder);
    lookout->stretch = busy ? (Stretch){.began = now, .next_look = now + FIRST_LOOK_AFTER} : (Stretch){0};
}

void lookout_hang_up(Lookout *lookout)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lookout->lock);
    hang_up(lookout);
}

void lookout_go_first(Lookout *lookout)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lookout->lock);
    gint64 before = lookout->last_look, now = g_get_monotonic_time();
    lookout->stretch.next_look = now;
    g_cond_broadcast(&lookout->changed);
    gboolean in_time = TRUE;
    while (in_time && lookout->last_look == before)
        in_time = g_cond_wait_until(&lookout->changed, &lookout->lock, now + LOOK_EVERY);
}

static const char *table_of(const Party *party, const char *table)
{
    if (party->table)
        return party->table;
    return table ? table : "a table";
}

gboolean lookout_check(Lookout *lookout, const char *table, GError **error)
{
    if (!lookout)
        return TRUE;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lookout->lock);
    const Party *waiter = &lookout->gave_way_to;
    return !waiter->session ||
           fail_as(error, ERROR_BLOCKED,
                   "gave way to %s, which waited for Weir's work on %s; Weir tries again by itself",
                   waiter->session, table_of(waiter, table));
}

gboolean lookout_fail_waiting(Lookout *lookout, const char *table, GError **error)
{
    g_autoptr(GMutexLocker) locker = lookout ? g_mutex_locker_new(&lookout->lock) : NULL;
    Party holder = lookout ? lookout->stretch.holder : (Party){0};
    return fail_as(error, ERROR_BLOCKED,
                   "%s holds a lock that Weir needs for %s; commit or end it, and Weir goes on by itself",
                   holder.session ? holder.session : "another session", table_of(&holder, table));
}
