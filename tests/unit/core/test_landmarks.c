#include "core/landmarks.h"
#include "tests/unit/unit.h"

static const Setting SETTINGS[] = {{"key", "", .secret = TRUE}, {"profile", "", .identifies = TRUE}, {0}};

/* `account` may be NULL. */
static json_t *api(const char *url, const char *key, const char *profile, const char *account)
{
    g_autoptr(json_t) config = json_pack("{ss ss*}", "key", key, "profile", profile);
    json_t *landmarks = landmarks_new("api", SETTINGS, config, TRUE);
    landmarks_add_url(landmarks, url, NULL);
    if (account)
        landmarks_add_fact(landmarks, "account", account, TRUE);
    return landmarks;
}

static json_t *database(const char *address, const char *server, const char *cluster, gboolean standby)
{
    return json_pack("{s[s] ss ss sb}", "addresses", address, "server", server, "cluster", cluster, "standby",
                     standby);
}

/* Takes `other`. */
static gboolean holds(gboolean (*same)(const json_t *, const json_t *), const json_t *one, json_t *other)
{
    g_autoptr(json_t) taken = other;
    assert_int_equal(same(one, other), same(other, one));
    return same(one, other);
}

TEST(an_account_stays_the_same_under_a_new_key)
{
    g_autoptr(json_t) first = api("https://a.test/v1", "old", "7", "acme");
    assert_true(holds(landmarks_same_source, first, api("https://u:p@A.test/v1?x=1", "new", "7", "acme")));
    assert_false(holds(landmarks_same_source, first, api("https://a.test/v1", "new", "7", "globex")));
    assert_false(holds(landmarks_same_source, first, api("https://a.test/v1", "old", NULL, "acme")));
    assert_false(holds(landmarks_same_source, first, api("https://sandbox.a.test/v1", "old", "7", "acme")));
}

TEST(a_key_that_cannot_ask_does_not_make_the_account_forgotten)
{
    g_autoptr(json_t) first = api("https://a.test", "old", "7", "acme");
    g_autoptr(json_t) restricted = api("https://a.test", "new", "7", NULL);
    g_autoptr(json_t) renewed = landmarks_renewed(first, restricted);
    assert_true(landmarks_same_source(first, restricted));
    assert_false(holds(landmarks_same_source, renewed, api("https://a.test", "third", "7", "globex")));
}

TEST(no_credential_is_kept)
{
    g_autoptr(json_t) landmarks = api("mongodb://user:pa/ss@word@one,two/db?token=hush", "hush", "7", NULL);
    g_autofree char *text = json_to_text(landmarks);
    assert_string_equal(json_text(landmarks, "name"), "api (profile 7) at one,two");
    assert_null(strstr(text, "hush"));
}

TEST(a_source_goes_by_its_address_or_its_very_server)
{
    g_autoptr(json_t) first = database("db", "run 1", "cluster", FALSE);
    assert_true(holds(landmarks_same_source, first, database("db", "run 2", "upgraded", FALSE)));
    assert_true(holds(landmarks_same_source, first, database("pooler", "run 1", "cluster", FALSE)));
    assert_false(holds(landmarks_same_source, first, database("clone", "run 2", "cluster", FALSE)));
}

TEST(a_standby_is_its_primarys_database_and_a_clone_is_not)
{
    g_autoptr(json_t) first = database("db", "run 1", "cluster", FALSE);
    assert_true(holds(landmarks_same_database, first, database("pooler", "run 1", "cluster", FALSE)));
    assert_true(holds(landmarks_same_database, first, database("db", "run 2", "cluster", FALSE)));
    assert_true(holds(landmarks_same_database, first, database("replica", "run 2", "cluster", TRUE)));
    assert_false(holds(landmarks_same_database, first, database("clone", "run 2", "cluster", FALSE)));
    assert_false(holds(landmarks_same_database, first, database("replica", "run 2", "another", TRUE)));
    assert_false(holds(landmarks_same_database, first, NULL));
}

TEST(a_required_setting_identifies_unless_it_is_part_of_a_credential)
{
    assert_true(setting_identifies(NULL, "host", TRUE, FALSE) &&
                setting_identifies("true", "tenant", FALSE, FALSE));
    FOR_EACH_STRING(name,
                    ((const char *[]){"username", "client_id", "aws_access_key_id", "start_date", NULL}))
        assert_false(setting_identifies(NULL, name, TRUE, FALSE));
    assert_false(setting_identifies(NULL, "page_size", FALSE, FALSE) ||
                 setting_identifies(NULL, "dsn", TRUE, TRUE));
    assert_false(setting_identifies("false", "host", TRUE, FALSE));
    assert_true(identifies_mistake("true", TRUE) && identifies_mistake("perhaps", FALSE));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_account_stays_the_same_under_a_new_key),
        cmocka_unit_test(a_key_that_cannot_ask_does_not_make_the_account_forgotten),
        cmocka_unit_test(no_credential_is_kept),
        cmocka_unit_test(a_source_goes_by_its_address_or_its_very_server),
        cmocka_unit_test(a_standby_is_its_primarys_database_and_a_clone_is_not),
        cmocka_unit_test(a_required_setting_identifies_unless_it_is_part_of_a_credential),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
