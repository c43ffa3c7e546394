#include "reconciler/forges/gitlab_pipelines.h"

#include "core/error.h"

enum { PIPELINES_SEARCHED_FOR_CI = 10 };

#define READ(path)                                                                                           \
    {                                                                                                        \
        "GET", "/projects/{project}" path, "the scope api and the Developer role"                            \
    }
static const ForgeRoute PROJECT = READ("");
static const ForgeRoute LATEST_PIPELINES = READ("/pipelines?order_by=updated_at&sort=desc&per_page=100");
static const ForgeRoute REQUEST_PIPELINES = READ("/merge_requests/{number}/pipelines?per_page=100");
static const ForgeRoute COMMIT = READ("/repository/commits/{subject}?stats=false");
static const ForgeRoute JOBS = READ("/repository/commits/{subject}/statuses?per_page=100");
static const ForgeRoute CI_FILE = READ("/repository/files/.gitlab-ci.yml?ref={subject}");

static json_t *reduce_pipeline(const json_t *pipeline, G_GNUC_UNUSED gconstpointer context)
{
    return json_pack("{sI sI ss ss sb ss}", "id", (json_int_t)json_int(pipeline, "id"), "project",
                     (json_int_t)json_int(pipeline, "project_id"), "commit", answer_text(pipeline, "sha"),
                     "ref", answer_text(pipeline, "ref"), "external",
                     g_str_equal(answer_text(pipeline, "source"), "external"), "changed",
                     answer_text(pipeline, "updated_at"));
}

/* By id, with the one that changed last first. */
static json_t *latest_pipelines(const ForgeSession *session, GError **error)
{
    ForgeListing listing = {.reduce = reduce_pipeline, .polled = TRUE, .first_page_only = TRUE};
    return forge_ask(session, (ForgeCall){.route = &LATEST_PIPELINES}, &listing, error);
}

/* `kind` is "head", "merge" for merged results, or "train". */
static char *request_ref(const PullRequest *request, const char *kind)
{
    return g_strdup_printf("refs/merge-requests/%" G_GINT64_FORMAT "/%s", request->number, kind);
}

static gboolean runs_on(const json_t *pipeline, const PullRequest *request, const char *kind)
{
    g_autofree char *ref = request_ref(request, kind);
    return g_str_equal(json_text(pipeline, "ref"), ref);
}

static gboolean belongs_to(const json_t *pipeline, const PullRequest *request)
{
    g_autofree char *own_refs = request_ref(request, "");
    const char *ref = json_text(pipeline, "ref");
    return g_str_has_prefix(ref, own_refs) || (!request->fork && g_str_equal(ref, request->branch));
}

/* GitLab's list of merge requests says nothing of their pipelines, and asking about each would cost a call
 * each. One page of the project's pipelines, compared with the last, tells which are worth asking about. */
gboolean gitlab_watch_pipelines(const ForgeSession *session, const GPtrArray *requests, json_t **seen,
                                GError **error)
{
    FOR_EACH(const PullRequest, request, requests) {
        g_autofree char *train = request_ref(request, "train");
        json_object_set_new(request->queue, train, json_null());
    }
    json_t *latest = latest_pipelines(session, error);
    if (!latest)
        return FALSE;
    g_autoptr(GPtrArray) changed = g_ptr_array_new();
    gboolean last_has_changed = FALSE;
    const char *id;
    json_t *pipeline;
    json_object_foreach(latest, id, pipeline) {
        last_has_changed = !json_equal(pipeline, json_object_get(*seen, id));
        if (last_has_changed)
            g_ptr_array_add(changed, pipeline);
    }
    gboolean more_may_have_changed =
        !*seen || (last_has_changed && json_object_size(latest) == FORGE_PAGE_SIZE);
    FOR_EACH(PullRequest, request, requests) {
        request->gate_changed = more_may_have_changed;
        FOR_EACH(const json_t, each, changed)
            request->gate_changed |= belongs_to(each, request);
    }
    json_decref(*seen);
    *seen = latest;
    return TRUE;
}

/* For a thing whose absence is an answer too. Sets *answer to NULL then. */
static gboolean ask_if_there(const ForgeSession *session, const ForgeRoute *route, const char *subject,
                             json_t **answer, GError **error)
{
    g_autoptr(GError) failure = NULL;
    *answer = forge_ask(session, (ForgeCall){.route = route, .subject = subject}, NULL, &failure);
    return *answer || error_is(failure, ERROR_NOT_FOUND) || fail_with(error, &failure);
}

/* A merged-results pipeline runs on a merge of the two branches. After a push, the one for the earlier head
 * is still the newest for a while, and only the merge's second parent tells them apart. */
static gboolean add_if_merge_of(const ForgeSession *session, json_t *pipeline, const char *head,
                                json_t *gates, GError **error)
{
    g_autoptr(json_t) merge = NULL;
    if (!ask_if_there(session, &COMMIT, json_text(pipeline, "commit"), &merge, error))
        return FALSE;
    if (g_strcmp0(json_string_value(json_array_get(json_object_get(merge, "parent_ids"), 1)), head) == 0)
        json_array_append(gates, pipeline);
    return TRUE;
}

/* The newest of a merge request's pipelines in this project, of each kind. NULL for none. */
typedef struct {
    json_t *any;
    json_t *for_request, *for_branch; /* on the commit itself */
    json_t *merged_results;
} Newest;

static void keep_newer(json_t **kept, json_t *pipeline)
{
    if (json_int(pipeline, "id") > json_int(*kept, "id"))
        *kept = pipeline;
}

static Newest find_newest(json_t *pipelines, const PullRequest *request, const char *commit)
{
    Newest newest = {0};
    const char *id;
    json_t *pipeline;
    json_object_foreach(pipelines, id, pipeline) {
        if (json_int(pipeline, "project") != request->project)
            continue;
        keep_newer(&newest.any, pipeline);
        gboolean for_branch = g_str_equal(json_text(pipeline, "ref"), request->branch);
        if (g_str_equal(json_text(pipeline, "commit"), commit))
            keep_newer(for_branch ? &newest.for_branch : &newest.for_request, pipeline);
        else if (runs_on(pipeline, request, "merge"))
            keep_newer(&newest.merged_results, pipeline);
    }
    return newest;
}

/* GitLab goes by the newest merge request pipeline for the head, or else by the branch's newest. The merge
 * request's `head_pipeline` says which, but only some time after a pipeline is made, and with no sign of the
 * change. So the choice is made again here. */
json_t *gitlab_gates(const ForgeSession *session, const CommitStatus *status, GError **error)
{
    const PullRequest *request = status->request;
    ForgeListing listing = {.reduce = reduce_pipeline};
    g_autoptr(json_t) pipelines = forge_ask(
        session, (ForgeCall){.route = &REQUEST_PIPELINES, .number = request->number}, &listing, error);
    if (!pipelines)
        return NULL;
    Newest newest = find_newest(pipelines, request, status->commit);
    g_autoptr(json_t) gates = json_array();
    if (newest.for_request)
        json_array_append(gates, newest.for_request);
    if (!g_str_equal(status->commit, request->head))
        return g_steal_pointer(&gates);

    if (newest.merged_results &&
        !add_if_merge_of(session, newest.merged_results, request->head, gates, error))
        return NULL;
    /* Never both: in older versions a status makes the branch's pipeline the one that decides, and its green
     * would then hide the other's red. */
    if (json_array_size(gates) == 0 && newest.for_branch)
        json_array_append(gates, newest.for_branch);
    /* The pipeline of a train that the request has left decides until another is run. Nothing tells which
     * head it was for, so it may be failed but never passed. */
    gboolean has_left_train = !status->queued && newest.any && runs_on(newest.any, request, "train");
    if (has_left_train && status->state == STATUS_FAILURE)
        json_array_append(gates, newest.any);
    return g_steal_pointer(&gates);
}

/* A pipeline of nothing but skipped and optional manual jobs is skipped, and one more job that passes would
 * make it pass. A job that is only created may still become either. */
static gboolean has_a_say(const json_t *job)
{
    const char *state = answer_text(job, "status");
    if (g_str_equal(state, "manual"))
        return !json_flag(job, "allow_failure");
    return !g_str_equal(state, "skipped") && !g_str_equal(state, "created");
}

static json_t *reduce_job(const json_t *job, G_GNUC_UNUSED gconstpointer context)
{
    const char *name = answer_text(job, "name");
    return json_pack("{ss sI ss ss ss sb}", "name", name, "pipeline",
                     (json_int_t)json_int(job, "pipeline_id"), "ref", answer_text(job, "ref"), "state",
                     answer_text(job, "status"), "description", answer_text(job, "description"), "is_ci",
                     !g_str_has_prefix(name, CHECK_PREFIX) && has_a_say(job));
}

json_t *gitlab_jobs(const ForgeSession *session, const char *commit, GError **error)
{
    ForgeListing listing = {.reduce = reduce_job};
    return forge_ask(session, (ForgeCall){.route = &JOBS, .subject = commit}, &listing, error);
}

static gboolean is_ci_configured(const ForgeSession *session, const char *commit, const char *branch,
                                 gboolean *configured, GError **error)
{
    g_autoptr(json_t) project = forge_ask(session, (ForgeCall){.route = &PROJECT}, NULL, error);
    *configured = FALSE;
    if (!project || g_str_equal(answer_text(project, "builds_access_level"), "disabled"))
        return project != NULL;
    *configured = *answer_text(project, "ci_config_path") != '\0';
    /* The commit may be the one that adds the file, or that removes it. */
    const char *revisions[] = {commit, branch};
    for (gsize i = 0; i < G_N_ELEMENTS(revisions) && !*configured; i++) {
        g_autoptr(json_t) file = NULL;
        if (!ask_if_there(session, &CI_FILE, revisions[i], &file, error))
            return FALSE;
        *configured = file != NULL;
    }
    return TRUE;
}

static gboolean has_ci_run_on(const ForgeSession *session, const json_t *pipeline, gboolean *has_run,
                              GError **error)
{
    *has_run = !json_flag(pipeline, "external");
    if (*has_run)
        return TRUE;
    g_autoptr(GError) failure = NULL;
    g_autoptr(json_t) jobs = gitlab_jobs(session, json_text(pipeline, "commit"), &failure);
    const char *id;
    json_t *job;
    json_object_foreach(jobs, id, job)
        *has_run |= json_flag(job, "is_ci");
    /* A commit that was pushed over may be gone. */
    return jobs || error_is(failure, ERROR_NOT_FOUND) || fail_with(error, &failure);
}

gboolean gitlab_expects_ci(const ForgeSession *session, const char *commit, const char *branch,
                           gboolean *expects, GError **error)
{
    if (!is_ci_configured(session, commit, branch, expects, error))
        return FALSE;
    if (*expects)
        return TRUE;
    /* Auto DevOps, a group's policy and a server such as Jenkins show only in what they have done. */
    g_autoptr(json_t) latest = latest_pipelines(session, error);
    guint searched = 0;
    const char *id;
    json_t *pipeline;
    json_object_foreach(latest, id, pipeline) {
        if (!has_ci_run_on(session, pipeline, expects, error))
            return FALSE;
        if (*expects || ++searched == PIPELINES_SEARCHED_FOR_CI)
            break;
    }
    return latest != NULL;
}
