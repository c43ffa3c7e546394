#include "tests/unit/reconciler/scripted_forge.h"

#define SHA "0123456789012345678901234567890123456789"
#define HEAD(more) "'head':{'sha':'" SHA "'," more "}"
#define OWN_HEAD HEAD("'ref':'topic','repo':{'id':1}")
#define ON_MAIN "'base':{'ref':'main','repo':{'id':1}}"
#define PULL(number) "{'id':" #number ",'number':" #number "," OWN_HEAD "," ON_MAIN "}"
#define MORE "200 OK\r\nLink: <http://127.0.0.1:1/elsewhere>; rel='next'"

/* Such as "1 2f", where f marks a fork. */
static char *list(Forge *forge)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(GPtrArray) pulls = forge_pull_requests(forge, "main", &error);
    GString *text = g_string_new(pulls ? "" : error->message);
    FOR_EACH(PullRequest, pull, pulls)
        g_string_append_printf(text, "%d%s ", (int)pull->number, pull->fork ? "f" : "");
    return g_strchomp(g_string_free(text, FALSE));
}

TEST(only_a_branch_of_the_repository_is_no_fork)
{
    g_autoptr(Forge) forge = scripted_forge((ForgeOptions){.kind = "gitea"});
    /* clang-format off */
    will_reply("200 OK", "[" PULL(1) ","
        "{'id':2,'number':2," HEAD("'ref':'topic','repo':{'id':9}") "," ON_MAIN "},"
        "{'id':3,'number':3," HEAD("'ref':'topic','repo':null") "," ON_MAIN "},"
        "{'id':4,'number':4," HEAD("'ref':'refs/pull/4/head','repo':{'id':1}") "," ON_MAIN "},"
        "{'id':5,'number':5," OWN_HEAD ",'base':{'ref':'release','repo':{'id':1}}},"
        "{'id':6,'number':6,'head':{'sha':null}," ON_MAIN "},"
        "{'id':7,'number':7,'title':'\\u0000'," OWN_HEAD "," ON_MAIN "}]");
    /* clang-format on */
    g_autofree char *listed = list(forge);
    assert_string_equal(listed, "1 2f 3f 4f 7");
    assert_request("GET /api/v1/repos/acme/data/pulls?", "Authorization: Bearer the-token\r\n");
}

TEST(a_pull_request_that_slides_onto_a_read_page_is_found)
{
    g_autoptr(Forge) forge = scripted_forge((ForgeOptions){.kind = "github"});
    will_reply(MORE, "[" PULL(1) "," PULL(2) "]");
    will_reply("200 OK", "[" PULL(4) "]");
    will_reply(MORE, "[" PULL(2) "," PULL(3) "]");
    g_autofree char *listed = list(forge);
    assert_string_equal(listed, "1 2 4 3");
    assert_request("GET /api/v3/repos/acme/data/pulls?", "per_page=100 ");
    assert_request("GET /api/v3/repos/acme/data/pulls?", "&page=2 ");
}

TEST(a_list_may_have_100_pages_and_no_more)
{
    g_autoptr(Forge) forge = scripted_forge((ForgeOptions){.kind = "github"});
    for (int request = 1; request < 2 * 100; request++)
        will_reply(request == 100 ? "200 OK" : MORE, "[" PULL(1) "]");
    g_autofree char *listed = list(forge);
    assert_string_equal(listed, "1");
    for (int page = 1; page <= 100; page++)
        will_reply(MORE, "[" PULL(1) "]");
    assert_listing_fails(forge, ERROR_INVALID, "limit of 100 pages");
}

TEST(a_failed_page_fails_the_list)
{
    g_autoptr(Forge) forge = scripted_forge((ForgeOptions){.kind = "github"});
    will_reply(MORE, "[" PULL(1) "]");
    will_reply("502 Bad Gateway", "<html>");
    assert_listing_fails(forge, ERROR_TRANSIENT, "GitHub answered 502");
}

TEST(an_unchanged_full_page_does_not_hide_a_new_one)
{
    g_autoptr(Forge) forge = scripted_forge((ForgeOptions){.kind = "github"});
    g_autoptr(GString) full = g_string_new("[" PULL(1));
    for (int i = 1; i < 100; i++)
        g_string_append(full, "," PULL(1));
    const char *second_pages[] = {"[]", "[" PULL(2) "]"}, *expected[] = {"1", "1 2"};
    will_reply("200 OK\r\nETag: W/'one'", g_string_append_c(full, ']')->str);
    for (int poll = 0; poll < 2; poll++) {
        if (poll > 0)
            will_reply("304 Not Modified", "");
        will_reply("200 OK", second_pages[poll]);
        will_reply("304 Not Modified", "");
        g_autofree char *listed = list(forge);
        assert_string_equal(listed, expected[poll]);
        assert_request("per_page=100 ", poll > 0 ? "If-None-Match: W/\"one\"" : "GET");
        assert_request("&page=2 ", "GET");
        assert_request("per_page=100 ", "If-None-Match: W/\"one\"");
    }
}

TEST(refusals_name_the_next_step)
{
    g_autoptr(Forge) forge = scripted_forge((ForgeOptions){.kind = "github"});
    const struct {
        const char *head, *body;
        ErrorCode code;
        const char *words;
    } cases[] = {
        {"401 No", "{'message':'Bad the-token'}", ERROR_DENIED, "Bad [redacted]; the token or key is wrong"},
        {"403 No", "{'message':'Not accessible'}", ERROR_DENIED, "\"Pull requests: read and write\""},
        {"404 No", "", ERROR_NOT_FOUND, "check --repo and --forge-url"},
        {"301 Moved\r\nLocation: /elsewhere", "", ERROR_INVALID, "put the current address in --repo"},
        {"422 No", "{'message':'Bad','errors':[{'message':'a\\nb'},'c']}", ERROR_INVALID, "422: Bad: a b: c"},
        {"422 No", "{'errors':[{'message':'A pull request already exists'}]}", ERROR_CONFLICT, "exists"},
        {"200 OK", "<html>Sign in</html>", ERROR_TRANSIENT, "is not GitHub's"},
        {"200 OK", "{}", ERROR_TRANSIENT, "is not GitHub's"},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        will_reply(cases[i].head, cases[i].body);
        assert_listing_fails(forge, cases[i].code, cases[i].words);
        assert_request("GET", "/pulls?");
        assert_no_more_requests();
    }
}

static void assert_pause(const char *head, const char *body, const char *words)
{
    g_autoptr(Forge) forge = scripted_forge((ForgeOptions){.kind = "github"});
    will_reply(head, body);
    assert_listing_fails(forge, ERROR_TRANSIENT, words);
    assert_listing_fails(forge, ERROR_TRANSIENT, "limiting requests");
    assert_request("GET", "/pulls?");
    assert_no_more_requests();
}

TEST(retry_after_pauses_every_call)
{
    assert_pause("429 Slow\r\nRetry-After: 90", "", "waiting 90 s");
}

TEST(a_spent_hourly_limit_pauses_for_an_hour_at_most)
{
    assert_pause("403 No\r\nX-RateLimit-Remaining: 0\r\nX-RateLimit-Reset: 99999999999", "",
                 "waiting 3600 s");
}

TEST(a_secondary_limit_pauses_for_a_minute)
{
    assert_pause("403 No", "{'message':'You have exceeded a secondary rate limit'}", "waiting 60 s");
}

TEST(only_our_own_marked_comment_is_ours)
{
    g_autoptr(Forge) forge = scripted_forge((ForgeOptions){.kind = "gitlab"});
#define OTHERS                                                                                               \
    "{'id':1,'body':'<!-- m --> x','author':{'username':'eve'}},{'id':2,'body':'<!-- m -->'},"               \
    "{'id':3,'body':'> <!-- m -->','author':{'username':'bot'}}"
    const char *lists[] = {"[" OTHERS "]",
                           "[" OTHERS ",{'id':4,'body':'<!-- m --> x','author':{'username':'bot'}}]"};
    for (int i = 0; i < 2; i++) {
        will_reply("200 OK", "{'username':'bot'}");
        will_reply("200 OK", lists[i]);
        gint64 id = -1;
        assert_true(forge_find_comment(forge, 7, "<!-- m -->", &id, NULL));
        assert_int_equal(id, i * 4);
    }
    will_reply("200 OK", "{}");
    assert_false(forge_find_comment(forge, 7, "<!-- m -->", &(gint64){0}, NULL));
}

TEST(a_comment_is_written_anew_only_when_it_is_gone)
{
    g_autoptr(Forge) forge = scripted_forge((ForgeOptions){.kind = "gitlab"});
    gint64 id = 4;
    will_reply("500 Oops", "");
    assert_false(forge_put_comment(forge, 7, &id, "plan", NULL));
    assert_request("PUT /api/v4/projects/acme%2Fdata/merge_requests/7/notes/4 ", "{\"body\":\"plan\"}");
    assert_no_more_requests();

    will_reply("404 Not Found", "");
    will_reply("201 Created", "{'id':5}");
    assert_true(forge_put_comment(forge, 7, &id, "plan", NULL));
    assert_int_equal(id, 5);
    assert_request("PUT", "/notes/4 ");
    assert_request("POST", "/merge_requests/7/notes ");
}

TEST(a_description_is_cut_to_what_github_takes)
{
    g_autoptr(Forge) forge = scripted_forge((ForgeOptions){.kind = "github"});
    g_autofree char *tail = g_strnfill(200, 'x'), *description = g_strconcat("é🐛\n", tail, NULL);
    g_autofree char *expected = g_strdup_printf("\"description\":\"é\uFFFD %.136s…\"", tail);
    will_reply("201 Created", "{}");
    CommitStatus status = {
        .commit = SHA, .context = "plan", .state = STATUS_FAILURE, .description = description};
    assert_true(forge_set_status(forge, &status, NULL));
    assert_request("POST /api/v3/repos/acme/data/statuses/" SHA, expected);
}

#define CI_JOB "[{'id':1,'name':'test','status':'running','ref':'main','pipeline_id':7}]"

TEST(gitlab_statuses_may_repeat_or_have_to_wait)
{
    g_autoptr(Forge) forge = scripted_forge((ForgeOptions){.kind = "gitlab"});
    CommitStatus status = {
        .commit = SHA, .context = "plan", .state = STATUS_PENDING, .description = "Held", .branch = "main"};
    will_reply("200 OK", CI_JOB);
    will_reply("400 Bad", "{'message':'Cannot transition status via :enqueue from :pending'}");
    assert_true(forge_set_status(forge, &status, NULL));
    assert_request("GET", "/repository/commits/" SHA "/statuses?");
    assert_request(
        "POST",
        "{\"state\":\"pending\",\"name\":\"plan\",\"description\":\"Held\",\"ref\":\"main\",\"pipeline_id\":7}");

    g_autoptr(GError) invalid = NULL, busy = NULL;
    will_reply("200 OK", CI_JOB);
    will_reply("400 Bad", "{'message':{'name':['is too long']}}");
    assert_false(forge_set_status(forge, &status, &invalid));
    assert_contains(invalid->message, "is too long");
    will_reply("200 OK", CI_JOB);
    will_reply("409 Conflict", "{'message':'Another update to this commit status is in progress'}");
    assert_false(forge_set_status(forge, &status, &busy));
    assert_true(error_is(busy, ERROR_TRANSIENT));
}

TEST(a_branch_name_stays_text_in_the_address)
{
    g_autoptr(Forge) forge = scripted_forge((ForgeOptions){.kind = "gitlab"});
    will_reply("200 OK", "[]");
    g_autoptr(GPtrArray) pulls = forge_pull_requests(forge, "a/b&state=all#{number}", NULL);
    assert_int_equal(pulls->len, 0);
    assert_request("GET", "target_branch=a%2Fb%26state%3Dall%23%7Bnumber%7D&");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRIPTED(only_a_branch_of_the_repository_is_no_fork),
        SCRIPTED(a_pull_request_that_slides_onto_a_read_page_is_found),
        SCRIPTED(a_list_may_have_100_pages_and_no_more),
        SCRIPTED(a_failed_page_fails_the_list),
        SCRIPTED(an_unchanged_full_page_does_not_hide_a_new_one),
        SCRIPTED(refusals_name_the_next_step),
        SCRIPTED(retry_after_pauses_every_call),
        SCRIPTED(a_spent_hourly_limit_pauses_for_an_hour_at_most),
        SCRIPTED(a_secondary_limit_pauses_for_a_minute),
        SCRIPTED(only_our_own_marked_comment_is_ours),
        SCRIPTED(a_comment_is_written_anew_only_when_it_is_gone),
        SCRIPTED(a_description_is_cut_to_what_github_takes),
        SCRIPTED(gitlab_statuses_may_repeat_or_have_to_wait),
        SCRIPTED(a_branch_name_stays_text_in_the_address),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
