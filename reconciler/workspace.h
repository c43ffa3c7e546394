/* A workspace's flow files and manifests outside git: in a working tree, or sent by a client.
 *
 * As JSON each is {"path"} with "contents", or "base64" when it is not UTF-8, or "unreadable" with the
 * reason. */
#pragma once

#include "planner/plan.h"

#define NOT_A_PLAIN_FILE                                                                                     \
    "this is a link, a submodule or a folder, and Weir reads no flow through it; put the flow itself in flows/, or move this out"

/* What a revision holds. */
typedef struct {
    GPtrArray *files;   /* FlowFiles */
    json_t *connectors; /* as connectors/folders.h lists them */
} Contents;

void contents_clear(Contents *contents);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Contents, contents_clear)

/* One file as JSON: its bytes, or else why it is `unreadable`. And back, or NULL. */
json_t *listed_file(const char *path, const char *bytes, gsize length, const char *unreadable);
GBytes *listed_bytes(const json_t *entry);

/* Whether a top-level name is flows, or else, where there is none, looks like a slip for it. */
gboolean workspace_folder_matters(const char *name, gboolean has_flows);

json_t *workspace_read_folder(const char *folder, GError **error);
/* With the FlowFiles all read. */
gboolean workspace_contents(const json_t *listed, Contents *contents, GError **error);

/* Plans these files against others as if those were running, with no controller: connections are taken on
 * trust, and no rows are counted. Every file must have been read. */
json_t *plan_between(const Contents *before, const Contents *after, const char *commit);
/* The same against a revision of the repository that `folder` is in. */
json_t *plan_against_revision(const char *folder, const char *revision, const Contents *after,
                              GError **error);
