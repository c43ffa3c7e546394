#include "tests/unit/unit.h"

#include "core/redact.h"

static void assert_redacted(const Redactor *redactor, const char *text, const char *expected)
{
    g_autofree char *clean = redact_words(redactor, text);
    assert_string_equal(clean, expected);
}

TEST(an_issued_token_is_taken_out_of_all_text_until_its_time_is_up)
{
    redact_register_token("spent/token", -1);
    redact_register_token("present/token", TOKEN_KEPT_FOR);
    redact_register_token("present/token", -1);
    assert_redacted(NULL, "spent/token spent%2Ftoken present/token present%2Ftoken",
                    "spent/token spent%2Ftoken [redacted] [redacted]");
}

TEST(a_typed_secret_is_taken_out_of_its_own_partys_words_alone)
{
    g_autoptr(Redactor) sent = redactor_new(SHORTEST_SECRET);
    g_autoptr(Redactor) other = redactor_new(SHORTEST_SECRET);
    redactor_add(sent, "customers");
    redactor_add(sent, "list");
    assert_redacted(sent, "cannot list customers", "cannot list [redacted]");
    assert_redacted(other, "cannot list customers", "cannot list customers");
    assert_redacted(NULL, "cannot list customers", "cannot list customers");
}

TEST(a_secret_is_found_in_each_of_its_forms)
{
    g_autoptr(Redactor) redactor = redactor_new(1);
    g_autoptr(json_t) secrets = json_pack("{s[ss] si}", "keys", "a/b", "db://u:p%40w@host", "pin", 4711);
    redactor_add_json(redactor, secrets);
    assert_redacted(redactor, "a/b a%2Fb p@w p%40w 4711",
                    "[redacted] [redacted] [redacted] [redacted] [redacted]");
}

TEST(a_secret_that_holds_another_is_replaced_whole)
{
    g_autoptr(Redactor) redactor = redactor_new(SHORTEST_SECRET);
    redactor_add(redactor, "inner-part");
    redactor_add(redactor, "inner-part-and-the-rest");
    assert_redacted(redactor, "inner-part-and-the-rest, inner-part", "[redacted], [redacted]");
}

TEST(a_password_in_a_url_is_known_by_its_place)
{
    assert_redacted(NULL, "at postgres://postgres:postgres@db:5432/postgres and x://:\xff@h",
                    "at postgres://postgres:[redacted]@db:5432/postgres and x://:[redacted]@h");
    const char *harmless = "mysql://USER:PASSWORD@HOST:PORT, https://host:443/a@b, ssh://git@host:22";
    assert_redacted(NULL, harmless, harmless);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_issued_token_is_taken_out_of_all_text_until_its_time_is_up),
        cmocka_unit_test(a_typed_secret_is_taken_out_of_its_own_partys_words_alone),
        cmocka_unit_test(a_secret_is_found_in_each_of_its_forms),
        cmocka_unit_test(a_secret_that_holds_another_is_replaced_whole),
        cmocka_unit_test(a_password_in_a_url_is_known_by_its_place),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
