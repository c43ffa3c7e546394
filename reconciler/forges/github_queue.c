#include "reconciler/forges/github_queue.h"

/* GitHub gives all the matching refs at once. */
static const ForgeRoute QUEUE_REFS = {"GET", "/repos/{project}/git/matching-refs/heads/gh-readonly-queue/",
                                      "the permission \"Contents: read\""};

static json_t *reduce_ref(const json_t *ref, G_GNUC_UNUSED gconstpointer context)
{
    return json_string(answer_text(ref, "object.sha"));
}

gboolean github_read_queue(const ForgeSession *session, const char *base, const GPtrArray *requests,
                           GError **error)
{
    ForgeListing listing = {.reduce = reduce_ref, .key = "ref", .polled = TRUE, .first_page_only = TRUE};
    g_autoptr(json_t) refs = forge_ask(session, (ForgeCall){.route = &QUEUE_REFS}, &listing, error);
    FOR_EACH(const PullRequest, request, requests) {
        /* The rest of the name is the commit that it is built on. While the queue is being built again, a
         * pull request can have two such branches. */
        g_autofree char *prefix = g_strdup_printf("refs/heads/gh-readonly-queue/%s/pr-%" G_GINT64_FORMAT "-",
                                                  base, request->number);
        const char *ref;
        json_t *commit;
        json_object_foreach(refs, ref, commit)
            if (g_str_has_prefix(ref, prefix))
                json_object_set(request->queue, ref, commit);
    }
    return refs != NULL;
}
