/* GitHub, GitLab and Gitea behind one interface: pull requests, one comment on each, and commit statuses.
 *
 * A Forge may be used from several threads. ERROR_TRANSIENT covers an outage and a rate limit; after a rate
 * limit, calls fail at once until the wait that the forge asked for is over. */
#pragma once

#include "connectors/webhooks.h"
#include "core/host.h"
#include "core/json.h"

/* The name of each of Weir's statuses starts with it. */
#define CHECK_PREFIX "weir/"

typedef struct Forge Forge;

typedef struct {
    const char *kind;       /* github, gitlab or gitea */
    const char *repository; /* the clone address, HTTPS or SSH, which also names the project */
    const char *url;        /* the forge's web address; taken from `repository` when NULL */
    const char *token;
    const char *app_id; /* a GitHub App, in place of a token */
    const char *app_key_pem;
    const Host *host;
} ForgeOptions;

typedef struct {
    gint64 number;
    char *head;    /* commit id */
    char *ref;     /* where the repository keeps that commit, such as refs/pull/7/head */
    gboolean fork; /* the branch is in another repository, or one that is gone */
    char *url;
    char *branch;   /* in the repository that it comes from */
    gint64 project; /* the forge's id of the repository that it goes into */

    /* forge_watch_gates() fills in the rest. */
    json_t *queue; /* the refs that a merge queue or train may keep its commits under: {ref: commit}, with
                    * null where only git can tell */
    gboolean gate_changed; /* its status may be missing from where it now counts */
} PullRequest;

typedef enum { STATUS_PENDING, STATUS_SUCCESS, STATUS_FAILURE } StatusState;

typedef struct {
    const char *commit;
    const char *context; /* the check's name */
    StatusState state;
    const char *description; /* cut to the forge's limit */
    const char *branch;      /* that the commit is on, or would be merged into */
    const PullRequest
        *request;    /* whose head, or whose commit in a queue, this is; NULL for the branch's own */
    gboolean queued; /* the request has a commit in a queue */
} CommitStatus;

typedef struct {
    const char *branch, *base, *title, *body;
} NewPullRequest;

/* Makes no request. */
Forge *forge_new(const ForgeOptions *options, GError **error);
void forge_free(Forge *forge);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Forge, forge_free)

/* The user name and password for git over HTTPS. An App's token is renewed as needed. */
gboolean forge_git_credentials(Forge *forge, char **user, char **password, GError **error);
gboolean forge_is_app(const Forge *forge);

/* Every open PullRequest into `base`, or an error: never part of the list. */
GPtrArray *forge_pull_requests(Forge *forge, const char *base, GError **error);
/* Finds out, in one call at most, what else than their heads decides on the merges of these PullRequests.
 * *seen starts as NULL, and carries what was found from one call to the next. With NULL, every gate that can
 * change counts as changed. */
gboolean forge_watch_gates(Forge *forge, const char *base, const GPtrArray *requests, json_t **seen,
                           GError **error);
/* Returns its web address. */
char *forge_open_pull_request(Forge *forge, const NewPullRequest *request, GError **error);

/* The most bytes a comment may hold. */
gsize forge_comment_limit(const Forge *forge);
/* Sets *id to the comment that starts with `marker` and that this account wrote, or to 0. */
gboolean forge_find_comment(Forge *forge, gint64 number, const char *marker, gint64 *id, GError **error);
/* Edits comment *id. When that is 0 or was deleted, writes a new one and sets *id. */
gboolean forge_put_comment(Forge *forge, gint64 number, gint64 *id, const char *body, GError **error);

/* On GitLab it goes into each pipeline that decides on the merge. A success may have to wait for CI there:
 * set it again when `gate_changed` says so. */
gboolean forge_set_status(Forge *forge, const CommitStatus *status, GError **error);

/* Whether a hook from any of the three forges proves knowledge of `secret`. Constant time. */
gboolean forge_hook_is_signed(const Delivery *delivery, const char *secret);
