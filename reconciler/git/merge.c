#include "reconciler/git/merge.h"

#include <git2/sys/mempack.h>

#include "reconciler/connectors/folders.h"

gboolean repository_write_in_memory(git_repository *repository, GError **error)
{
    g_autoptr(git_odb) objects = NULL;
    git_odb_backend *memory;
    return git_ok(git_repository_odb(&objects, repository), error) &&
           git_ok(git_mempack_new(&memory), error) &&
           git_ok(git_odb_add_backend(objects, memory, 1000), error);
}

static const char *const FOLDERS[] = {"flows", CONNECTORS_FOLDER, NULL};

static const git_tree_entry *folder_of(const git_tree *root, const char *name)
{
    return root ? git_tree_entry_byname(root, name) : NULL;
}

static gboolean same_flows(const git_tree *a, const git_tree *b)
{
    FOR_EACH_STRING(name, FOLDERS) {
        const git_tree_entry *x = folder_of(a, name), *y = folder_of(b, name);
        if (x && y ? !git_oid_equal(git_tree_entry_id(x), git_tree_entry_id(y)) : x != y)
            return FALSE;
    }
    return TRUE;
}

/* A tree that holds only those folders, since the rest of a large repository is slow to merge and not ours to
 * judge. */
static git_tree *only_flows(git_repository *repository, const git_tree *root, GError **error)
{
    g_autoptr(git_treebuilder) builder = NULL;
    git_tree *tree = NULL;
    git_oid id;
    if (!git_ok(git_treebuilder_new(&builder, repository, NULL), error))
        return NULL;
    FOR_EACH_STRING(name, FOLDERS) {
        const git_tree_entry *folder = folder_of(root, name);
        if (folder && !git_ok(git_treebuilder_insert(NULL, builder, name, git_tree_entry_id(folder),
                                                     git_tree_entry_filemode(folder)),
                              error))
            return NULL;
    }
    if (git_ok(git_treebuilder_write(&id, builder), error))
        git_ok(git_tree_lookup(&tree, repository, &id), error);
    return tree;
}

static json_t *conflicted_paths(git_index *index)
{
    json_t *paths = json_array();
    git_index_conflict_iterator *each;
    const git_index_entry *base, *ours, *theirs;
    git_index_conflict_iterator_new(&each, index);
    while (git_index_conflict_next(&base, &ours, &theirs, each) == 0)
        json_array_append_new(paths, json_from_text((theirs ? theirs : ours ? ours : base)->path));
    git_index_conflict_iterator_free(each);
    return paths;
}

static gboolean merge_trees(git_repository *repository, git_tree *const roots[3], FlowMerge *merge,
                            GError **error)
{
    g_autoptr(git_tree) base = only_flows(repository, roots[0], error);
    g_autoptr(git_tree) ours = base ? only_flows(repository, roots[1], error) : NULL;
    g_autoptr(git_tree) theirs = ours ? only_flows(repository, roots[2], error) : NULL;
    g_autoptr(git_index) index = NULL;
    git_oid id;
    git_merge_options options;
    git_merge_options_init(&options, GIT_MERGE_OPTIONS_VERSION);
    if (!theirs || !git_ok(git_merge_trees(&index, repository, base, ours, theirs, &options), error))
        return FALSE;
    if (git_index_has_conflicts(index)) {
        merge->conflicts = conflicted_paths(index);
        return TRUE;
    }
    return git_ok(git_index_write_tree_to(&id, index, repository), error) &&
           git_ok(git_tree_lookup(&merge->root, repository, &id), error);
}

static gboolean find_base(git_repository *repository, const git_commit *a, const git_commit *b,
                          git_tree **root, GError **error)
{
    git_oid id;
    g_autoptr(git_commit) base = NULL;
    int status = git_merge_base(&id, repository, git_commit_id(a), git_commit_id(b));
    return status == GIT_ENOTFOUND ||
           (git_ok(status, error) && git_ok(git_commit_lookup(&base, repository, &id), error) &&
            git_ok(git_commit_tree(root, base), error));
}

gboolean merge_flows(git_repository *repository, const char *branch, const char *other, FlowMerge *merge,
                     GError **error)
{
    g_autoptr(git_commit) our_commit = git_find_commit(repository, branch, error);
    g_autoptr(git_commit) their_commit = our_commit ? git_find_commit(repository, other, error) : NULL;
    g_autoptr(git_tree) base = NULL;
    g_autoptr(git_tree) ours = NULL;
    g_autoptr(git_tree) theirs = NULL;
    if (!their_commit || !git_ok(git_commit_tree(&ours, our_commit), error) ||
        !git_ok(git_commit_tree(&theirs, their_commit), error) ||
        !find_base(repository, our_commit, their_commit, &base, error))
        return FALSE;
    merge->touches_flows = !same_flows(base, theirs);
    if (merge->touches_flows && same_flows(base, ours))
        merge->root = g_steal_pointer(&theirs);
    return !merge->touches_flows || merge->root ||
           merge_trees(repository, (git_tree *[]){base, ours, theirs}, merge, error);
}

static git_tree *root_of(git_repository *repository, const char *revision, GError **error)
{
    g_autoptr(git_commit) commit = git_find_commit(repository, revision, error);
    git_tree *root = NULL;
    if (commit)
        git_ok(git_commit_tree(&root, commit), error);
    return root;
}

gboolean merge_as_made(git_repository *repository, const char *branch, const char *made, FlowMerge *merge,
                       GError **error)
{
    g_autoptr(git_tree) before = root_of(repository, branch, error);
    g_autoptr(git_tree) after = before ? root_of(repository, made, error) : NULL;
    if (!after)
        return FALSE;
    merge->touches_flows = !same_flows(before, after);
    if (merge->touches_flows)
        merge->root = g_steal_pointer(&after);
    return TRUE;
}

gboolean merge_gives_flows_of(git_repository *repository, const char *branch, const char *other,
                              const char *made)
{
    g_auto(FlowMerge) merge = {0};
    if (!merge_flows(repository, branch, other, &merge, NULL) || merge.conflicts)
        return FALSE;
    g_autoptr(git_tree) expected =
        merge.root ? g_steal_pointer(&merge.root) : root_of(repository, branch, NULL);
    g_autoptr(git_tree) found = root_of(repository, made, NULL);
    return expected && found && same_flows(expected, found);
}

void flow_merge_clear(FlowMerge *merge)
{
    json_decref(merge->conflicts);
    git_tree_free(merge->root);
}
