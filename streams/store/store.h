/* The state database and the secret store, as everything above them gets at them. */
#pragma once

#include "connectors/exec/policy.h"
#include "core/error.h"
#include "secrets/vault.h"
#include "state/pool.h"

/* In a statement's result, lets its transaction commit without waiting for the disk. For what is harmless to
 * lose in a crash: counts, and the state of jobs, since the destination's checkpoint is what counts. */
#define PG_SKIP_FLUSH "set_config('synchronous_commit', 'off', true)"

typedef struct {
    Pool *state;
    Vault *vault;
    char *public_url; /* where providers reach this controller; NULL when it opens no port */
    char *home;       /* tells an embedded state from its copies, across restarts; or NULL */
    /* Both are known by the time that any job is taken. */
    _Atomic gint64 installation;
    _Atomic StateCopy copy;
    GMutex facts_lock;
    GHashTable *facts; /* connections' facts by id, kept until their version changes */
    ExecPolicy exec;   /* its paths are borrowed */
    GMutex connectors_lock;
    GHashTable *connectors; /* every version of a workspace's connector that has been used */
    ProgramStore programs;
} Store;

/* Takes the pool and the vault. */
Store *store_new(Pool *state, Vault *vault);
void store_free(Store *store);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Store, store_free)

/* An error's message as it may be stored and shown: with no secret, on one line, and not too long. */
char *error_for_status(const GError *error);
/* The same for any message. */
char *text_for_status(const char *message);

gboolean store_is_reachable(Store *store);
