/* Keeps each open pull request's comment and statuses up to date, and reports on applied commits.
 *
 * One replica does so at a time, under a lock that its own session holds. Each round starts from the forge's
 * present list, so an older plan never comes after a newer one. */
#include <string.h>

#include "core/digest.h"
#include "reconciler/previews/preview.h"

#define PLAN_CHECK CHECK_PREFIX "plan"
#define APPLY_CHECK CHECK_PREFIX "apply"

typedef struct {
    Reconciler *reconciler;
    Pg *pg;
    char *world;   /* changes whenever a plan could, other than by a commit */
    json_t *known; /* by number: {"basis", "comment", "digest", "status"} */
    gboolean again;

    /* Only when a pull request is out of date. */
    json_t *heads; /* {ref: commit}, as just fetched */
    const char *branch_head;
    MergeQueue *queue;
} Round;

static void round_clear(Round *round)
{
    g_clear_pointer(&round->pg, pg_close);
    g_free(round->world);
    json_decref(round->known);
    g_clear_pointer(&round->queue, merge_queue_free);
    json_decref(round->heads);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Round, round_clear)

static gboolean report_apply(const Round *round, GError **error)
{
    g_autoptr(PGresult) row =
        pg_script_query(round->pg,
                        "SELECT head_commit, failed OR problem_count > 0, held_plan IS NOT NULL, said,"
                        " reported IS NOT DISTINCT FROM head_commit || said FROM workspace,"
                        " LATERAL (SELECT head_commit IS DISTINCT FROM applied_commit AS failed, "
                        "jsonb_array_length(problems) AS problem_count) counts,"
                        " LATERAL (SELECT CASE WHEN failed THEN 'Failed: see weir status'"
                        "  WHEN problem_count > 0 THEN format('Failed: %s problem(s) in flow files;"
                        " the rest is applied', problem_count)"
                        "  WHEN held_plan IS NOT NULL THEN format('Held: run weir approve %s', "
                        "held_plan->>'id') ELSE 'Applied' END AS said) words",
                        error);
    if (!row || !pg_text(row, 0, 0) || pg_flag(row, 0, 4))
        return row != NULL;
    StatusState state = pg_flag(row, 0, 1)   ? STATUS_FAILURE
                        : pg_flag(row, 0, 2) ? STATUS_PENDING
                                             : STATUS_SUCCESS;
    CommitStatus status = {.commit = pg_text(row, 0, 0),
                           .context = APPLY_CHECK,
                           .state = state,
                           .description = pg_text(row, 0, 3),
                           .branch = round->reconciler->options.branch};
    g_autoptr(GError) failure = NULL;
    /* A commit that the forge will not take a status for must not hold up the previews. */
    if (!forge_set_status(round->reconciler->forge, &status, &failure) &&
        !error_is(failure, ERROR_NOT_FOUND) && !error_is(failure, ERROR_INVALID))
        return fail_with(error, &failure);
    return pg_run(round->pg, "UPDATE workspace SET reported = $1 || $2",
                  PG_ARGS(pg_text(row, 0, 0), pg_text(row, 0, 3)), error);
}

static const json_t *known_of(const Round *round, const PullRequest *request)
{
    return json_object_get(round->known, PG_INT(request->number));
}

/* Everything that the request's plans are made from. After the fetch, a queue's commit that the forge lists
 * and git does not have yet is left out, so that the next round finds the request out of date. */
static char *basis_of(const Round *round, const PullRequest *request, const char *branch_head)
{
    GString *basis = g_string_new(NULL);
    g_string_printf(basis, "%s %s %s", request->head, branch_head, round->world);
    const char *ref;
    json_t *listed;
    json_object_foreach(request->queue, ref, listed) {
        const char *commit = round->heads ? json_text(round->heads, ref) : json_string_value(listed);
        if (commit && json_is_string(listed))
            g_string_append_printf(basis, " %s", commit);
    }
    return g_string_free(basis, FALSE);
}

static gboolean put_comment(const Round *round, const PullRequest *request, const Preview *preview,
                            gint64 *id, GError **error)
{
    Forge *forge = round->reconciler->forge;
    const json_t *known = known_of(round, request);
    *id = json_int(known, "comment");
    if (g_strcmp0(json_text(known, "digest"), preview->digest) == 0)
        return TRUE;
    /* Even with nothing to say: a pull request that was closed for a while may still show an old plan. */
    if (!*id && !forge_find_comment(forge, request->number, PREVIEW_MARKER, id, error))
        return FALSE;
    if (!preview->comment && !*id)
        return TRUE;
    const char *body = preview->comment ? preview->comment
                                        : PREVIEW_MARKER
                           "\n### Weir plan: No changes\n\nNo flow is touched any more.\n";
    /* The statement before the write proves that this session, and so the lock, is still there. */
    return pg_script(round->pg, "SELECT", error) &&
           forge_put_comment(forge, request->number, id, body, error);
}

/* Sets the status unless an earlier round did, and adds a line for it to `statuses`. */
static gboolean put_status(const Round *round, const CommitStatus *on, const Preview *preview,
                           GString *statuses, GError **error)
{
    CommitStatus status = *on;
    status.state = preview->state;
    status.description = preview->description;
    g_autofree char *words = digest_hex(status.description, 32);
    g_autofree char *line = g_strconcat(status.commit, " ", words, "\n", NULL);
    g_string_append(statuses, line);
    const char *earlier = json_text(known_of(round, status.request), "status");
    return (earlier && strstr(earlier, line)) || forge_set_status(round->reconciler->forge, &status, error);
}

/* On the request's head, and on each of its commits in the queue. */
static gboolean put_statuses(const Round *round, const PullRequest *request, const Preview *of_head,
                             GString *statuses, GError **error)
{
    CommitStatus status = {
        .context = PLAN_CHECK, .branch = round->reconciler->options.branch, .request = request};
    const char *ref;
    json_t *listed;
    json_object_foreach(request->queue, ref, listed) {
        status.commit = json_text(round->heads, ref);
        status.queued |= status.commit != NULL;
        /* A train that can fast-forward takes the head as it is. */
        if (!status.commit || g_str_equal(status.commit, request->head))
            continue;
        g_auto(Preview) queued = {0};
        if (!preview_make_queued(round->reconciler, round->queue, status.commit, round->branch_head, &queued,
                                 error) ||
            !put_status(round, &status, &queued, statuses, error))
            return FALSE;
    }
    status.commit = request->head;
    return put_status(round, &status, of_head, statuses, error);
}

/* The request is then out of date, for every replica, until its statuses have been set again. */
static gboolean forget_statuses(const Round *round, const PullRequest *request, GError **error)
{
    return pg_run(round->pg, "UPDATE previews SET basis = '', status = '' WHERE number = $1",
                  PG_ARGS(PG_INT(request->number)), error);
}

static gboolean publish(const Round *round, const PullRequest *request, GError **error)
{
    g_auto(Preview) preview = {0};
    g_autoptr(GString) statuses = g_string_new(NULL);
    g_autofree char *basis = basis_of(round, request, round->branch_head);
    gint64 comment;
    if (!preview_make(round->reconciler, request, round->branch_head, &preview, error) ||
        !put_comment(round, request, &preview, &comment, error))
        return FALSE;
    if (!put_statuses(round, request, &preview, statuses, error)) {
        /* Some of them may have changed. */
        forget_statuses(round, request, NULL);
        return FALSE;
    }
    return pg_run(round->pg,
                  "INSERT INTO previews VALUES ($1, $2, $3, $4, $5) ON CONFLICT (number) DO UPDATE"
                  " SET basis = $2, comment = $3, digest = $4, status = $5",
                  PG_ARGS(PG_INT(request->number), basis, PG_INT(comment), preview.digest, statuses->str),
                  error);
}

/* Those that are up to date too, since they may be ahead in the queue. */
static gboolean fetch_all(Round *round, const GPtrArray *requests, GError **error)
{
    g_autofree char *branch = g_strconcat("refs/heads/", round->reconciler->options.branch, NULL);
    g_autoptr(GPtrArray) refs = g_ptr_array_new();
    FOR_EACH(const PullRequest, request, requests) {
        const char *ref;
        json_t *listed;
        g_ptr_array_add(refs, request->ref);
        json_object_foreach(request->queue, ref, listed)
            g_ptr_array_add(refs, (gpointer)ref);
    }
    g_ptr_array_add(refs, branch);
    g_ptr_array_add(refs, NULL);
    round->heads = mirror_fetch(round->reconciler->mirror, (const char *const *)refs->pdata, error);
    round->branch_head = json_text(round->heads, branch);
    round->queue = merge_queue_new(requests, round->heads, round->branch_head);
    return round->heads != NULL;
}

static gboolean publish_all(Round *round, const GPtrArray *requests, GError **error)
{
    FOR_EACH(const PullRequest, request, round->branch_head ? requests : NULL) {
        g_autoptr(GError) failure = NULL;
        /* A forge moves a pull request's ref a moment apart from listing its new head. */
        if (g_strcmp0(json_text(round->heads, request->ref), request->head) != 0)
            round->again |= json_text(round->heads, request->ref) != NULL;
        else if (!publish(round, request, &failure) && error_is(failure, ERROR_CANCELLED))
            return fail_with(error, &failure);
        else if (failure)
            g_warning("the preview of pull request %" G_GINT64_FORMAT " is delayed: %s", request->number,
                      failure->message);
    }
    return TRUE;
}

static gboolean watch_gates(const Round *round, const GPtrArray *requests, GError **error)
{
    Reconciler *reconciler = round->reconciler;
    g_autoptr(GError) failure = NULL;
    /* Comments can do without. */
    if (requests->len > 0 && !forge_watch_gates(reconciler->forge, reconciler->options.branch, requests,
                                                &reconciler->gates_seen, &failure)) {
        if (error_is(failure, ERROR_CANCELLED))
            return fail_with(error, &failure);
        g_warning("statuses for merge queues and pipelines are delayed: %s", failure->message);
    }
    FOR_EACH(const PullRequest, request, requests) {
        if (request->gate_changed && !forget_statuses(round, request, error)) {
            g_clear_pointer(&reconciler->gates_seen, json_decref);
            return FALSE;
        }
    }
    return TRUE;
}

static gboolean refresh_open_requests(Round *round, GError **error)
{
    g_autoptr(GPtrArray) requests =
        forge_pull_requests(round->reconciler->forge, round->reconciler->options.branch, error);
    if (!requests || !watch_gates(round, requests, error))
        return FALSE;
    g_autoptr(json_t) numbers = json_array();
    FOR_EACH(const PullRequest, request, requests)
        json_array_append_new(numbers, json_integer(request->number));
    g_autofree char *open = json_to_text(numbers);
    g_autoptr(PGresult) row =
        pg_query(round->pg,
                 "WITH closed AS (DELETE FROM previews WHERE NOT $1::jsonb @> to_jsonb(number))"
                 " SELECT head_commit, md5(concat(streams_version, held, (SELECT string_agg(id || "
                 "facts_version, '' ORDER BY id) FROM connections))),"
                 " (SELECT coalesce(json_object_agg(number, previews), '{}') FROM previews) FROM workspace",
                 PG_ARGS(open), error);
    if (!row)
        return FALSE;
    round->world = g_strdup(pg_text(row, 0, 1));
    round->known = pg_json(row, 0, 2);
    g_autoptr(GPtrArray) outdated = g_ptr_array_new();
    FOR_EACH(PullRequest, request, requests) {
        g_autofree char *basis = basis_of(round, request, PQgetvalue(row, 0, 0));
        if (g_strcmp0(json_text(known_of(round, request), "basis"), basis) != 0)
            g_ptr_array_add(outdated, request);
    }
    return outdated->len == 0 || (fetch_all(round, requests, error) && publish_all(round, outdated, error));
}

gboolean previews_refresh(Reconciler *reconciler, gboolean *again, GError **error)
{
    g_auto(Round) round = {.reconciler = reconciler, .pg = pool_connect(reconciler->store->state, error)};
    /* The timeout takes the lock from a replica that has frozen. */
    g_autoptr(PGresult) lock =
        round.pg
            ? pg_script_query(
                  round.pg,
                  "SET idle_session_timeout = '2min'; SELECT pg_try_advisory_lock(hashtext('weir previews'))",
                  error)
            : NULL;
    if (!lock)
        return FALSE;
    g_autoptr(GError) unreported = NULL;
    /* GitLab refuses a status on a protected branch from a token that may still comment. */
    if (pg_flag(lock, 0, 0) && !report_apply(&round, &unreported)) {
        if (!error_is(unreported, ERROR_DENIED))
            return fail_with(error, &unreported);
        g_warning("the applied commit has no status: %s", unreported->message);
    }
    gboolean ok = !pg_flag(lock, 0, 0) || refresh_open_requests(&round, error);
    *again = round.again || !pg_flag(lock, 0, 0);
    return ok;
}
