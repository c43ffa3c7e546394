/* Makes Weir's work on a database give way to others who wait for its locks.
 *
 * A session cannot ask who waits for it while it runs a statement, or while it is stalled behind a
 * destination. So a thread looks, over a connection of its own. It begins only once the work has lasted half
 * a second, so quick work costs the server nothing more. When others have been waiting for two seconds, it
 * ends the work's sessions. For example, an ALTER TABLE that begins to wait at 10.1 s is seen at 10.5
 * and 11.5 s, and has its lock just after 12.5 s. */
#pragma once

#include "core/host.h"

/* Seconds for which a statement waits for someone else's lock. */
#define LOCK_PATIENCE 3

typedef struct Lookout Lookout;

/* Someone on the other side of a lock. The lookout frees both texts. */
typedef struct {
    char *session; /* such as "session 7 (user app)", and never its statement; NULL for nobody */
    char *table;   /* NULL where it cannot be told */
} Party;

/* What one look finds: who waits for the work, and who it waits for. */
typedef struct {
    Party waiter, holder;
} Sighting;

/* All of these run on the lookout's thread. `sessions` is an array of the names of the work's sessions. */
typedef struct {
    /* `host` lasts as long as the lookout. */
    gboolean (*connect)(gpointer context, const Host *host, GError **error);
    gboolean (*look)(gpointer context, const json_t *sessions, Sighting *found, GError **error);
    /* Their sockets have been cut, which a server in the middle of a statement or behind a lost connection
     * does not notice. */
    gboolean (*end_sessions)(gpointer context, const json_t *sessions, GError **error);
    /* Closes the connection, if there is one. */
    void (*disconnect)(gpointer context);
    GDestroyNotify free;
} LookoutDriver;

/* Takes `context`. */
Lookout *lookout_new(const LookoutDriver *driver, gpointer context);
void lookout_free(Lookout *lookout);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Lookout, lookout_free)

/* `session` is the driver's name for it, and `fd` its socket. */
void lookout_add(Lookout *lookout, const char *session, int fd);
void lookout_remove(Lookout *lookout, const char *session);
/* Whether the sessions may hold locks, or be waiting for some. */
void lookout_set_busy(Lookout *lookout, gboolean busy);
/* For busy work that breaks off. Cuts its sockets, and has the sessions of long work ended too. */
void lookout_hang_up(Lookout *lookout);
/* For busy work that is about to take all the connections that it can get: returns once the lookout has had
 * its chance to connect. */
void lookout_go_first(Lookout *lookout);

/* These two fail with ERROR_BLOCKED, and take NULL for work that has no lookout. `table` is what the work is
 * about, or NULL. It is named unless the lookout has seen which table the lock is on. */
/* Fails once the sessions have been ended to give way. */
gboolean lookout_check(Lookout *lookout, const char *table, GError **error);
/* For a statement that has waited too long for a lock. */
gboolean lookout_fail_waiting(Lookout *lookout, const char *table, GError **error);
