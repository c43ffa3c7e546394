#include "cli/data_folder.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "state/migrate.h"
#include "streams/store/connections.h"

enum { LOCK_TRIES = 100, LOCK_PAUSE = 10 * G_TIME_SPAN_MILLISECOND };

static gboolean take_folder(DataFolder *folder, GError **error)
{
    g_autofree char *path = g_build_filename(folder->path, "lock", NULL);
    int lock =
        g_mkdir_with_parents(folder->path, 0700) == 0 ? open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600) : -1;
    if (lock < 0)
        return fail_as(error, ERROR_INVALID,
                       "cannot use the data folder %s: %s; name another with --data-dir", folder->path,
                       g_strerror(errno));
    /* A process that was just killed takes a moment to let go. */
    for (guint tries = 0; tries < LOCK_TRIES; tries++, g_usleep(LOCK_PAUSE)) {
        if (flock(lock, LOCK_EX | LOCK_NB) == 0) {
            folder->lock = lock;
            return TRUE;
        }
    }
    close(lock);
    return fail_as(error, ERROR_CONFLICT,
                   "another controller is using %s; stop it, or give this one its own --data-dir",
                   folder->path);
}

gboolean data_folder_open(DataFolder *folder, const Arguments *arguments, gboolean as_controller,
                          GError **error)
{
    folder->path = data_folder(arguments);
    if (as_controller && !take_folder(folder, error))
        return FALSE;
    if (flag_text(arguments, "state-url"))
        return TRUE;
    g_autofree char *cluster = g_build_filename(folder->path, "postgres", "data", NULL);
    if (!as_controller && !g_file_test(cluster, G_FILE_TEST_IS_DIR))
        return fail_as(error, ERROR_NOT_FOUND,
                       "%s holds no embedded database; name the controller's with --data-dir", folder->path);
    folder->embedded = embedded_open(folder->path, !as_controller, error);
    return folder->embedded != NULL;
}

void data_folder_close(DataFolder *folder)
{
    g_clear_pointer(&folder->embedded, embedded_close);
    if (folder->lock) {
        g_autofree char *url_file = g_build_filename(folder->path, URL_FILE, NULL);
        unlink(url_file);
        close(folder->lock);
    }
    g_free(folder->path);
}

static char *url_of(const DataFolder *folder, const Arguments *arguments, EmbeddedDatabase database)
{
    return folder->embedded ? embedded_url(folder->embedded, database)
                            : g_strdup(flag_text(arguments, "state-url"));
}

Vault *data_folder_vault(const DataFolder *folder, const Arguments *arguments, GError **error)
{
    const char *url = flag_text(arguments, "secrets-url"), *key_file = flag_text(arguments, "key-file");
    g_autofree char *usual_url = url_of(folder, arguments, DATABASE_SECRETS);
    g_autofree char *usual_key_file = g_build_filename(folder->path, "key", NULL);
    return vault_open(url ? url : usual_url, key_file ? key_file : usual_key_file, !key_file && folder->lock,
                      error);
}

static gboolean offer_local(const DataFolder *folder, Store *store, GError **error)
{
    g_autofree char *url = embedded_url(folder->embedded, DATABASE_LOCAL);
    g_autoptr(json_t) config = json_pack("{ss}", "url", url);
    ConnectionSpec spec = {"local",          "local",
                           "postgres",       "A database in the data folder; `weir psql` opens it",
                           .config = config, .is_vouched_for = TRUE};
    g_autoptr(json_t) saved = connection_save(store, &spec, TRUE, error);
    return saved != NULL;
}

/* Whoever held this very lock file before, since the machine started, has ended. So an embedded state stays
 * the same copy when its controller restarts, and need not wait for its own former self to fall silent. */
static char *embedded_home(const DataFolder *folder)
{
    g_autofree char *boot = NULL;
    struct stat lock;
    if (!folder->embedded || !folder->lock || fstat(folder->lock, &lock) != 0 ||
        !g_file_get_contents("/proc/sys/kernel/random/boot_id", &boot, NULL, NULL))
        return NULL;
    return g_strdup_printf("%s/%lu/%lu", g_strstrip(boot), lock.st_dev, lock.st_ino);
}

Store *data_folder_store(const DataFolder *folder, const Arguments *arguments, guint connections,
                         GError **error)
{
    g_autofree char *url = url_of(folder, arguments, DATABASE_STATE);
    g_autoptr(Pool) state = state_open(url, connections, error);
    Vault *vault = state ? data_folder_vault(folder, arguments, error) : NULL;
    g_autoptr(Store) store = vault ? store_new(g_steal_pointer(&state), vault) : NULL;
    if (store)
        store->home = embedded_home(folder);
    return store && (!folder->embedded || offer_local(folder, store, error)) ? g_steal_pointer(&store) : NULL;
}
