#include "core/error.h"
#include "reconciler/forges/address.h"
#include "reconciler/forges/forge.h"
#include "tests/unit/unit.h"

TEST(clone_addresses_name_the_api_and_the_project)
{
    const struct {
        const ForgeDriver *driver;
        const char *repository, *url, *api, *project;
    } cases[] = {
        {&github_driver, "https://github.com/acme/data.git", NULL, "https://api.github.com", "acme/data"},
        {&github_driver, "https://me:pw@GitHub.com:443/acme/data/", NULL, "https://api.github.com",
         "acme/data"},
        {&github_driver, "git@github.com:acme/data.js.git", NULL, "https://api.github.com", "acme/data.js"},
        {&github_driver, "ssh://git@ssh.github.com:443/acme/data", "https://github.com/",
         "https://api.github.com", "acme/data"},
        {&github_driver, "https://acme.ghe.com/acme/data", NULL, "https://api.acme.ghe.com", "acme/data"},
        {&github_driver, "https://github.com.test/acme/data", NULL, "https://github.com.test/api/v3",
         "acme/data"},
        {&github_driver, "ssh://git@hub.test:2222/acme/data.git", NULL, "https://hub.test/api/v3",
         "acme/data"},
        {&gitea_driver, "http://tea.test:3000/a/b/acme/data.git", NULL, "http://tea.test:3000/a/b/api/v1",
         "acme/data"},
        {&gitea_driver, "http://[::1]:3000/acme/data.git", NULL, "http://[::1]:3000/api/v1", "acme/data"},
        {&gitea_driver, "git@tea.test:acme/data.git", "https://tea.test/git", "https://tea.test/git/api/v1",
         "acme/data"},
        {&gitea_driver, "/srv/git/acme/data.git/", "http://tea.test", "http://tea.test/api/v1", "acme/data"},
        {&gitea_driver, "/srv/a:b/acme/data/.git", "http://tea.test", "http://tea.test/api/v1", "acme/data"},
        {&gitlab_driver, "https://gitlab.com/acme/team/data.git", NULL, "https://gitlab.com/api/v4",
         "acme/team/data"},
        {&gitlab_driver, "git@lab.test:acme/team/data.git", NULL, "https://lab.test/api/v4",
         "acme/team/data"},
        {&gitlab_driver, "https://lab.test/lab/acme/team/data", "https://lab.test/lab/",
         "https://lab.test/lab/api/v4", "acme/team/data"},
        {&gitlab_driver, "file:///srv/git/acme/data.git", "https://lab.test", "https://lab.test/api/v4",
         "acme/data"},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = NULL;
        g_autoptr(ForgeAddress) address =
            forge_address_new(cases[i].driver, cases[i].repository, cases[i].url, &error);
        assert_string_equal(address ? address->api : error->message, cases[i].api);
        assert_string_equal(address ? address->project : "", cases[i].project);
    }
}

TEST(wrong_options_are_refused_with_the_next_step)
{
    const char *repository = "https://me:password@git.test/acme/data.git";
    const struct {
        ForgeOptions options;
        const char *advice;
    } cases[] = {
        {{.kind = "bitbucket", .repository = repository}, "github, gitlab or gitea"},
        {{.kind = "gitea", .repository = repository, .token = "\n"}, "set WEIR_FORGE_TOKEN"},
        {{.kind = "gitea", .repository = "/srv/acme/data"}, "set --forge-url"},
        {{.kind = "gitea", .repository = "https://git.test/data.git"}, "an owner and a name"},
        {{.kind = "gitlab", .repository = "git@git.test:data.git"}, "an owner and a name"},
        {{.kind = "gitea", .repository = "https:///acme/data"}, "not a clone address"},
        {{.kind = "gitea", .repository = repository, .url = "git.test"}, "web address"},
        {{.kind = "gitea", .repository = repository, .url = "https://other.test"}, "goes nowhere else"},
        {{.kind = "gitea", .repository = repository, .url = "https://git.te"}, "goes nowhere else"},
        {{.kind = "gitea", .repository = repository, .url = "http://git.test"}, "goes nowhere else"},
        {{.kind = "gitea", .repository = repository, .url = "https://git.test:8443"}, "goes nowhere else"},
        {{.kind = "gitea", .repository = repository, .app_id = "7"}, "only with --forge github"},
        {{.kind = "github", .repository = repository, .app_id = "7"}, "--github-app-key-file"},
        {{.kind = "github", .repository = repository, .app_id = "7", .token = "token"}, "not both"},
        {{.kind = "github", .repository = repository, .app_id = "7", .app_key_pem = "key"}, "RSA key"},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = NULL;
        assert_null(forge_new(&cases[i].options, &error));
        assert_true(error_is(error, ERROR_INVALID));
        assert_contains(error->message, cases[i].advice);
        assert_null(strstr(error->message, "password"));
    }
}

TEST(the_token_is_trimmed)
{
    ForgeOptions options = {
        .kind = "gitlab", .repository = "git@git.test:acme/data", .token = "glpat-12345\n"};
    g_autoptr(Forge) forge = forge_new(&options, NULL);
    g_autofree char *user = NULL, *password = NULL;
    assert_true(forge_git_credentials(forge, &user, &password, NULL));
    assert_string_equal(user, "oauth2");
    assert_string_equal(password, "glpat-12345");
}

static const char *only_header(gpointer request, const char *name)
{
    const char **header = request;
    return g_ascii_strcasecmp(header[0], name) == 0 ? header[1] : NULL;
}

static gboolean is_signed(const char *name, const char *value, const char *body, const char *secret)
{
    const char *header[] = {name, value};
    Delivery delivery = {.header = only_header, .request = header, .body = body, .length = strlen(body)};
    return forge_hook_is_signed(&delivery, secret);
}

/* The example in GitHub's documentation. */
#define SECRET "It's a Secret to Everybody"
#define SIGNATURE "757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"

TEST(a_hook_needs_proof_of_the_secret)
{
    const char *body = "Hello, World!";
    assert_true(is_signed("x-hub-signature-256", "sha256=" SIGNATURE, body, SECRET));
    assert_true(is_signed("x-gitea-signature", SIGNATURE, body, SECRET));
    assert_true(is_signed("x-gitlab-token", SECRET, body, SECRET));

    assert_false(is_signed("x-hub-signature-256", "sha256=" SIGNATURE, "Hello, World?", SECRET));
    assert_false(is_signed("x-hub-signature-256", "sha256=", body, SECRET));
    assert_false(is_signed("x-gitea-signature", SIGNATURE, body, "another secret"));
    assert_false(is_signed("x-gitea-signature", "", body, SECRET));
    assert_false(is_signed("x-gitlab-token", "It's a Secret", body, SECRET));
    assert_false(is_signed("x-github-event", "push", body, SECRET));
    assert_false(is_signed("x-gitlab-token", "", body, ""));
    assert_false(is_signed("x-gitlab-token", "", body, NULL));
}

static const char *header_in_json(gpointer request, const char *name)
{
    return json_text(request, name);
}

/* The signature was computed with Python's hmac module. */
TEST(a_hook_may_be_signed_with_gitlabs_signing_token)
{
    const char *token = "whsec_YSBkdW1teSBrZXkgb2YgMjUgYnl0ZXMuLg==", *body = "{\"id\":\"e\"}";
    g_autoptr(json_t) headers =
        json_pack("{ss ss ss}", "webhook-id", "m1", "webhook-timestamp", "1700000000", "webhook-signature",
                  "v1,wX2BOlTQ9E9TXWOS5NxQShxisuHRIRXT6HrliYhquvM=");
    Delivery delivery = {header_in_json, NULL, headers, body, strlen(body), 1700000000LL * G_USEC_PER_SEC};
    assert_true(forge_hook_is_signed(&delivery, token));
    assert_false(forge_hook_is_signed(&delivery, "whsec_YW5vdGhlcg=="));
    assert_false(forge_hook_is_signed(&delivery, SECRET));
    delivery.received += G_TIME_SPAN_HOUR;
    assert_false(forge_hook_is_signed(&delivery, token));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(clone_addresses_name_the_api_and_the_project),
        cmocka_unit_test(wrong_options_are_refused_with_the_next_step),
        cmocka_unit_test(the_token_is_trimmed),
        cmocka_unit_test(a_hook_needs_proof_of_the_secret),
        cmocka_unit_test(a_hook_may_be_signed_with_gitlabs_signing_token),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
