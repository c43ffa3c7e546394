/* GitLab has no required checks. A status becomes one more job of a pipeline, and a merge waits for one
 * pipeline's result, which GitLab works out again from all its jobs.
 *
 * So a success must never be the only job that has a say, unless the project has no CI. A pipeline that
 * failed for a mistake in .gitlab-ci.yml has no jobs, and one success would turn it green. Where there is no
 * pipeline yet, a success would make a green one. */
#include "reconciler/forges/gitlab_statuses.h"

#include "core/error.h"
#include "reconciler/forges/gitlab_pipelines.h"
#include "reconciler/forges/status.h"

typedef struct {
    const char *commit, *ref;
    gint64 pipeline; /* 0 for the commit's newest on that ref, which GitLab makes if there is none */
    gboolean made_by_ci;
} Place;

static Place newest_on(const char *commit, const char *ref)
{
    return (Place){.commit = commit, .ref = ref};
}

/* A pipeline whose ref is the commit's id. It shows on the commit, and counts for no branch or merge request.
 */
static Place aside(const char *commit)
{
    return newest_on(commit, commit);
}

static gboolean is_in(const json_t *job, const Place *place)
{
    return place->pipeline ? json_int(job, "pipeline") == place->pipeline
                           : g_str_equal(json_text(job, "ref"), place->ref);
}

typedef struct {
    const json_t *own, *ci; /* the newest of each; NULL for none */
} FoundJobs;

static FoundJobs find_jobs(json_t *jobs, const Place *place, const char *own_name)
{
    FoundJobs found = {0};
    const char *id;
    json_t *job;
    json_object_foreach(jobs, id, job) {
        if (!is_in(job, place))
            continue;
        gint64 pipeline = json_int(job, "pipeline");
        if (g_str_equal(json_text(job, "name"), own_name) && pipeline >= json_int(found.own, "pipeline"))
            found.own = job;
        if (json_flag(job, "is_ci") && pipeline >= json_int(found.ci, "pipeline"))
            found.ci = job;
    }
    return found;
}

static gboolean says_so(const json_t *job, const json_t *body)
{
    return json_equal(json_object_get(job, "state"), json_object_get(body, "state")) &&
           json_equal(json_object_get(job, "description"), json_object_get(body, "description"));
}

/* `earlier` is the job that it replaces, or NULL. */
static gboolean post(const ForgeSession *session, const CommitStatus *status, const Place *place,
                     const json_t *earlier, GError **error)
{
    g_autoptr(json_t) body = status_body(session->driver, status);
    if (says_so(earlier, body))
        return TRUE;
    json_object_set_new(body, "ref", json_from_text(place->ref));
    if (place->pipeline)
        json_object_set_new(body, "pipeline_id", json_integer(place->pipeline));
    return status_post(session, place->commit, body, error);
}

static gboolean put_in_gate(const ForgeSession *session, const CommitStatus *status, const Place *place,
                            GError **error)
{
    g_autoptr(json_t) jobs = gitlab_jobs(session, place->commit, error);
    if (!jobs)
        return FALSE;
    FoundJobs found = find_jobs(jobs, place, status->context);
    gboolean is_aside = g_str_equal(place->ref, place->commit);
    if (status->state != STATUS_SUCCESS || found.ci || is_aside)
        return post(session, status, place, found.own, error);

    gboolean expects_ci = place->made_by_ci;
    if (!expects_ci && !gitlab_expects_ci(session, place->commit, status->branch, &expects_ci, error))
        return FALSE;
    if (!expects_ci)
        return post(session, status, place, found.own, error);
    /* When CI comes, its pipeline changes, and that brings Weir back. Until then only what Weir said earlier
     * needs taking back. */
    CommitStatus waiting = {.context = status->context,
                            .state = STATUS_PENDING,
                            .description = "The plan passes, but CI has not run"};
    return !found.own || post(session, &waiting, place, found.own, error);
}

static gboolean set_on_request(const ForgeSession *session, const CommitStatus *status, GError **error)
{
    const PullRequest *request = status->request;
    g_autoptr(json_t) gates = gitlab_gates(session, status, error);
    FOR_EACH_JSON(gate, gates) {
        Place place = {json_text(gate, "commit"), json_text(gate, "ref"), json_int(gate, "id"),
                       !json_flag(gate, "external")};
        if (!put_in_gate(session, status, &place, error))
            return FALSE;
    }
    /* A train always makes a pipeline, a moment after its commit. */
    gboolean is_on_train = !g_str_equal(status->commit, request->head);
    if (!gates || json_array_size(gates) > 0 || is_on_train)
        return gates != NULL;
    /* A fork's branch may be called "main", and would pass for ours. */
    Place first = request->fork ? aside(status->commit) : newest_on(status->commit, request->branch);
    return put_in_gate(session, status, &first, error);
}

/* The branch's pipeline decides on merge requests from the branch, such as one from main into production. */
static gboolean set_on_branch(const ForgeSession *session, const CommitStatus *status, GError **error)
{
    g_autoptr(json_t) jobs = gitlab_jobs(session, status->commit, error);
    if (!jobs)
        return FALSE;
    Place side = aside(status->commit), branch = newest_on(status->commit, status->branch);
    const json_t *earlier_aside = find_jobs(jobs, &side, status->context).own;
    if (earlier_aside)
        return post(session, status, &side, earlier_aside, error);
    FoundJobs found = find_jobs(jobs, &branch, status->context);
    branch.pipeline = json_int(found.own ? found.own : found.ci, "pipeline");
    gboolean lacks_ci = FALSE;
    if (!branch.pipeline && !gitlab_expects_ci(session, status->commit, status->branch, &lacks_ci, error))
        return FALSE;
    return post(session, status, lacks_ci ? &side : &branch, found.own, error);
}

gboolean gitlab_set_status(const ForgeSession *session, const CommitStatus *status, GError **error)
{
    return status->request ? set_on_request(session, status, error) : set_on_branch(session, status, error);
}
