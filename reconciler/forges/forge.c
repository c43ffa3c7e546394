#include "reconciler/forges/forge.h"

#include "core/error.h"
#include "reconciler/forges/github_queue.h"
#include "reconciler/forges/gitlab_pipelines.h"
#include "reconciler/forges/gitlab_statuses.h"
#include "reconciler/forges/status.h"

static const ForgeDriver *const DRIVERS[] = {&github_driver, &gitlab_driver, &gitea_driver};

struct Forge {
    ForgeSession session;
};

static const ForgeDriver *find_driver(const char *kind, GError **error)
{
    for (gsize i = 0; i < G_N_ELEMENTS(DRIVERS); i++)
        if (g_strcmp0(kind, DRIVERS[i]->kind) == 0)
            return DRIVERS[i];
    return fail_null(error, ERROR_INVALID, "--forge must be github, gitlab or gitea");
}

Forge *forge_new(const ForgeOptions *options, GError **error)
{
    g_autoptr(Forge) forge = g_new0(Forge, 1);
    const ForgeDriver *driver = find_driver(options->kind, error);
    return driver && forge_session_init(&forge->session, driver, options, error) ? g_steal_pointer(&forge)
                                                                                 : NULL;
}

void forge_free(Forge *forge)
{
    forge_session_clear(&forge->session);
    g_free(forge);
}

gboolean forge_is_app(const Forge *forge)
{
    return forge->session.app != NULL;
}

gboolean forge_git_credentials(Forge *forge, char **user, char **password, GError **error)
{
    *password = forge_session_token(&forge->session, error);
    *user = *password ? g_strdup(forge->session.driver->git_user) : NULL;
    return *password != NULL;
}

/* A text that every successful answer to the call holds. */
static char *ask_text(Forge *forge, ForgeCall call, const char *field, GError **error)
{
    g_autoptr(json_t) answer = forge_ask(&forge->session, call, NULL, error);
    if (answer && !*answer_text(answer, field))
        return fail_null(error, ERROR_TRANSIENT, "%s's answer has no \"%s\"", forge->session.driver->title,
                         field);
    return answer ? g_strdup(answer_text(answer, field)) : NULL;
}

static json_t *reduce_pull(const json_t *pull, gconstpointer context)
{
    const ForgeDriver *driver = context;
    const ForgeFields *fields = driver->fields;
    /* GitLab lists a merge request before it knows the commit. */
    if (!g_regex_match_simple("\\A[0-9a-f]{40,64}\\z", answer_text(pull, fields->pull_head), 0, 0))
        return NULL;
    /* On Gitea anyone who can read may open a pull request that has no branch, by pushing to refs/for/. */
    gboolean has_branch = !g_str_has_prefix(answer_text(pull, fields->pull_branch), driver->pull_refs);
    const json_t *source = answer_member(pull, fields->pull_source_project);
    const json_t *target = answer_member(pull, fields->pull_target_project);
    gboolean own = has_branch && json_is_integer(source) && json_equal(source, target);
    return json_pack("{sI ss ss ss sb ss sI}", "number",
                     json_integer_value(answer_member(pull, fields->pull_number)), "head",
                     answer_text(pull, fields->pull_head), "base", answer_text(pull, fields->pull_base),
                     "url", answer_text(pull, fields->pull_url), "fork", !own, "branch",
                     answer_text(pull, fields->pull_branch), "project", json_integer_value(target));
}

static PullRequest *pull_request_new(const ForgeDriver *driver, const json_t *reduced)
{
    PullRequest *pull = g_new0(PullRequest, 1);
    pull->number = json_int(reduced, "number");
    pull->head = g_strdup(json_text(reduced, "head"));
    pull->ref = g_strdup_printf("%s/%" G_GINT64_FORMAT "/head", driver->pull_refs, pull->number);
    pull->fork = json_flag(reduced, "fork");
    pull->url = g_strdup(json_text(reduced, "url"));
    pull->branch = g_strdup(json_text(reduced, "branch"));
    pull->project = json_int(reduced, "project");
    pull->queue = json_object();
    return pull;
}

static void pull_request_free(gpointer data)
{
    PullRequest *pull = data;
    g_free(pull->head);
    g_free(pull->ref);
    g_free(pull->url);
    g_free(pull->branch);
    json_decref(pull->queue);
    g_free(pull);
}

GPtrArray *forge_pull_requests(Forge *forge, const char *base, GError **error)
{
    ForgeCall call = {.route = &forge->session.driver->list_pulls, .subject = base};
    ForgeListing listing = {.reduce = reduce_pull, .context = forge->session.driver, .polled = TRUE};
    g_autoptr(json_t) listed = forge_ask(&forge->session, call, &listing, error);
    if (!listed)
        return NULL;
    GPtrArray *pulls = g_ptr_array_new_with_free_func(pull_request_free);
    const char *id;
    json_t *reduced;
    /* Older Gitea versions ignore the filter. */
    json_object_foreach(listed, id, reduced)
        if (g_str_equal(json_text(reduced, "base"), base))
            g_ptr_array_add(pulls, pull_request_new(forge->session.driver, reduced));
    return pulls;
}

char *forge_open_pull_request(Forge *forge, const NewPullRequest *request, GError **error)
{
    const ForgeFields *fields = forge->session.driver->fields;
    g_autoptr(json_t) body =
        json_pack("{so so so so}", "title", json_from_text(request->title), fields->new_pull_branch,
                  json_from_text(request->branch), fields->new_pull_base, json_from_text(request->base),
                  fields->new_pull_body, json_from_text(request->body));
    return ask_text(forge, (ForgeCall){.route = &forge->session.driver->open_pull, .body = body},
                    fields->pull_url, error);
}

gsize forge_comment_limit(const Forge *forge)
{
    return forge->session.driver->comment_bytes;
}

typedef struct {
    const char *author_field, *author, *marker;
} WantedComment;

static json_t *reduce_comment(const json_t *comment, gconstpointer context)
{
    const WantedComment *wanted = context;
    gboolean ours = g_str_equal(answer_text(comment, wanted->author_field), wanted->author) &&
                    g_str_has_prefix(answer_text(comment, "body"), wanted->marker);
    return ours ? json_integer(json_int(comment, "id")) : NULL;
}

gboolean forge_find_comment(Forge *forge, gint64 number, const char *marker, gint64 *id, GError **error)
{
    const ForgeDriver *driver = forge->session.driver;
    g_autofree char *account = forge->session.app ? github_app_account(forge->session.app, error)
                                                  : ask_text(forge, (ForgeCall){.route = &driver->account},
                                                             driver->fields->account_name, error);
    if (!account)
        return FALSE;
    WantedComment wanted = {driver->fields->comment_author, account, marker};
    ForgeListing listing = {.reduce = reduce_comment, .context = &wanted};
    g_autoptr(json_t) ours = forge_ask(
        &forge->session, (ForgeCall){.route = &driver->list_comments, .number = number}, &listing, error);
    if (ours)
        *id = json_integer_value(json_object_iter_value(json_object_iter(ours)));
    return ours != NULL;
}

gboolean forge_put_comment(Forge *forge, gint64 number, gint64 *id, const char *body, GError **error)
{
    g_autoptr(json_t) comment = json_pack("{so}", "body", json_from_text(body));
    g_autofree char *subject = g_strdup_printf("%" G_GINT64_FORMAT, *id);
    ForgeCall call = {.route =
                          *id ? &forge->session.driver->edit_comment : &forge->session.driver->add_comment,
                      .number = number,
                      .subject = subject,
                      .body = comment};
    g_autoptr(GError) failure = NULL;
    g_autoptr(json_t) answer = forge_ask(&forge->session, call, NULL, &failure);
    if (*id && error_is(failure, ERROR_NOT_FOUND)) {
        *id = 0;
        return forge_put_comment(forge, number, id, body, error);
    }
    if (!answer)
        return fail_with(error, &failure);
    *id = json_int(answer, "id");
    return TRUE;
}

gboolean forge_watch_gates(Forge *forge, const char *base, const GPtrArray *requests, json_t **seen,
                           GError **error)
{
    if (forge->session.driver == &github_driver)
        return github_read_queue(&forge->session, base, requests, error);
    if (forge->session.driver == &gitlab_driver)
        return gitlab_watch_pipelines(&forge->session, requests, seen, error);
    return TRUE;
}

gboolean forge_set_status(Forge *forge, const CommitStatus *status, GError **error)
{
    if (forge->session.driver == &gitlab_driver)
        return gitlab_set_status(&forge->session, status, error);
    g_autoptr(json_t) body = status_body(forge->session.driver, status);
    return status_post(&forge->session, status->commit, body, error);
}
