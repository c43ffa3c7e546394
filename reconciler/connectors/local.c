/* Makes git trees of a working tree's connectors, so that they are read, and named, as a commit's are. */
#include <glib/gstdio.h>

#include "connectors/exec/bundle.h"
#include "reconciler/connectors/folders.h"
#include "reconciler/git/merge.h"

typedef struct {
    git_repository *memory;
    git_repository *around; /* whose ignore rules count, or NULL */
    gsize entries, bytes;   /* of the connector in hand */
} Copying;

static gboolean is_ignored(const Copying *copying, const char *path)
{
    const char *top = copying->around ? git_repository_workdir(copying->around) : NULL;
    int ignored = 0;
    if (top && g_str_has_prefix(path, top))
        git_ignore_path_is_ignored(&ignored, copying->around, path + strlen(top));
    return ignored || g_str_has_suffix(path, "/.git");
}

static gboolean copy_file(Copying *copying, const char *path, gboolean is_plain, git_oid *id, GError **error)
{
    g_autoptr(GMappedFile) file = is_plain ? g_mapped_file_new(path, FALSE, error) : NULL;
    /* One byte past the limit is enough to be refused by. */
    gsize length = file ? MIN(g_mapped_file_get_length(file), BUNDLE_MAX_BYTES + 1) : 0;
    copying->bytes += length;
    return (file || !is_plain) &&
           git_ok(git_blob_create_from_buffer(id, copying->memory,
                                              length ? g_mapped_file_get_contents(file) : "", length),
                  error);
}

static gboolean copy_folder(Copying *copying, const char *folder, guint depth, git_treebuilder **builder,
                            GError **error);

static git_filemode_t git_mode_of_file(mode_t mode)
{
    if (!S_ISREG(mode))
        return GIT_FILEMODE_LINK;
    return mode & S_IXUSR ? GIT_FILEMODE_BLOB_EXECUTABLE : GIT_FILEMODE_BLOB;
}

/* A connector's folder is at depth 1. Past its limits only its own files are still read, for the manifest's
 * sake. */
static gboolean copy_entry(Copying *copying, const char *path, const char *name, guint depth,
                           git_treebuilder *into, GError **error)
{
    GStatBuf status = {0};
    git_oid id;
    g_lstat(path, &status);
    if (depth == 1)
        copying->entries = copying->bytes = 0;
    gboolean is_past_limits = copying->entries > BUNDLE_MAX_ENTRIES || copying->bytes > BUNDLE_MAX_BYTES;
    if (depth > 2 && is_past_limits)
        return TRUE;
    g_autoptr(git_treebuilder) inner = NULL;
    if (S_ISDIR(status.st_mode) && !copy_folder(copying, path, depth, &inner, error))
        return FALSE;
    if (inner && git_treebuilder_entrycount(inner) == 0)
        return TRUE;
    copying->entries++;
    gboolean copied = inner ? git_ok(git_treebuilder_write(&id, inner), error)
                            : copy_file(copying, path, S_ISREG(status.st_mode), &id, error);
    git_filemode_t mode = inner ? GIT_FILEMODE_TREE : git_mode_of_file(status.st_mode);
    return copied && git_ok(git_treebuilder_insert(NULL, into, name, &id, mode), error);
}

static gboolean copy_folder(Copying *copying, const char *folder, guint depth, git_treebuilder **builder,
                            GError **error)
{
    g_autoptr(GDir) directory = g_dir_open(folder, 0, error);
    if (!directory || !git_ok(git_treebuilder_new(builder, copying->memory, NULL), error))
        return FALSE;
    for (const char *name; (name = g_dir_read_name(directory));) {
        g_autofree char *path = g_build_filename(folder, name, NULL);
        if (!is_ignored(copying, path) && !copy_entry(copying, path, name, depth + 1, *builder, error))
            return FALSE;
    }
    return TRUE;
}

static gboolean copy_connectors(Copying *copying, const char *folder, const char *slug, git_oid *id,
                                GError **error)
{
    g_autoptr(git_treebuilder) all = NULL;
    g_autoptr(git_treebuilder) top = NULL;
    return (slug ? git_ok(git_treebuilder_new(&all, copying->memory, NULL), error) &&
                       copy_entry(copying, folder, slug, 1, all, error)
                 : copy_folder(copying, folder, 0, &all, error)) &&
           git_ok(git_treebuilder_write(id, all), error) &&
           git_ok(git_treebuilder_new(&top, copying->memory, NULL), error) &&
           git_ok(git_treebuilder_insert(NULL, top, CONNECTORS_FOLDER, id, GIT_FILEMODE_TREE), error) &&
           git_ok(git_treebuilder_write(id, top), error);
}

git_repository *local_connectors(const char *folder, const char *slug, git_tree **root, GError **error)
{
    git_start();
    g_autofree char *real = realpath(folder, NULL);
    if (!real || !g_file_test(real, G_FILE_TEST_IS_DIR))
        return fail_null(error, ERROR_INVALID, "%s is no folder", folder);
    g_autoptr(git_odb) objects = NULL;
    g_autoptr(git_repository) memory = NULL;
    g_autoptr(git_repository) around = NULL;
    git_oid id;
    git_repository_open_ext(&around, real, 0, NULL);
    Copying copying = {.around = around};
    /* A connector that is tried from an ignored folder is still meant. */
    copying.around = is_ignored(&copying, real) && slug ? NULL : around;
    if (!git_ok(git_odb_new(&objects), error) || !git_ok(git_repository_wrap_odb(&memory, objects), error) ||
        !repository_write_in_memory(memory, error))
        return NULL;
    copying.memory = memory;
    return copy_connectors(&copying, real, slug, &id, error) &&
                   git_ok(git_tree_lookup(root, memory, &id), error)
               ? g_steal_pointer(&memory)
               : NULL;
}
