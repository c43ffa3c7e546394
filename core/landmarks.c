#include "core/landmarks.h"

#include "core/digest.h"
#include "core/printable.h"

enum { DIGEST_DIGITS = 16, LONGEST_WORDS = 120 };

static json_t *digest_of(const char *text)
{
    g_autofree char *digest = digest_hex(text, DIGEST_DIGITS);
    return json_string(digest);
}

json_t *landmarks_new(const char *driver, const Setting *settings, const json_t *config,
                      gboolean shows_values)
{
    json_t *landmarks = json_pack("{ss s{} s[]}", "name", driver, "facts", "addresses");
    landmarks_add_fact(landmarks, "connector", driver, FALSE);
    for (const Setting *setting = settings; setting->name; setting++) {
        const char *value = json_text(config, setting->name);
        if (setting->identifies)
            landmarks_add_fact(landmarks, setting->name, value ? value : "", shows_values && value);
    }
    return landmarks;
}

void landmarks_describe(json_t *landmarks, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_autofree char *words = g_strdup_vprintf(format, args);
    va_end(args);
    g_autofree char *shown = printable_cut(words, LONGEST_WORDS);
    g_autofree char *name = g_strconcat(json_text(landmarks, "name"), " ", shown, NULL);
    json_object_set_new(landmarks, "name", json_from_text(name));
}

void landmarks_add_fact(json_t *landmarks, const char *name, const char *value, gboolean is_shown)
{
    json_object_set_new(json_object_get(landmarks, "facts"), name, digest_of(value));
    if (is_shown)
        landmarks_describe(landmarks, "(%s %s)", name, value);
}

void landmarks_add_address(json_t *landmarks, const char *address)
{
    json_array_append_new(json_object_get(landmarks, "addresses"), digest_of(address));
}

/* All up to the last @ is taken for the user and password, so that none of a malformed one is kept. */
void landmarks_add_url(json_t *landmarks, const char *url, const char *database)
{
    const char *scheme_end = strstr(url, "://"), *user_end = strrchr(url, '@');
    const char *start = user_end ? user_end + 1 : scheme_end ? scheme_end + 3 : url;
    g_autofree char *hosts = g_ascii_strdown(start, (gssize)strcspn(start, "/?#"));
    const char *rest = start + strlen(hosts);
    rest += *rest == '/';
    g_autofree char *path = database ? g_strdup(database) : g_strndup(rest, strcspn(rest, "?#"));
    g_autofree char *address = g_strconcat(hosts, "/", path, NULL);
    landmarks_add_address(landmarks, address);
    landmarks_describe(landmarks, "at %s", hosts);
}

const char *landmarks_differing_fact(const json_t *one, const json_t *other)
{
    const char *name;
    json_t *digest;
    json_object_foreach(json_object_get(one, "facts"), name, digest) {
        const json_t *theirs = json_object_get(json_object_get(other, "facts"), name);
        if (theirs && !json_equal(digest, theirs))
            return name;
    }
    return NULL;
}

/* Some have no address, such as a program. */
static gboolean share_an_address(const json_t *one, const json_t *other)
{
    const json_t *ours = json_object_get(one, "addresses"), *theirs = json_object_get(other, "addresses");
    FOR_EACH_JSON(address, ours)
        if (json_has_string(theirs, json_string_value(address)))
            return TRUE;
    return json_array_size(ours) == 0 || json_array_size(theirs) == 0;
}

static gboolean share(const json_t *one, const json_t *other, const char *key)
{
    return json_equal(json_object_get(one, key), json_object_get(other, key));
}

gboolean landmarks_same_source(const json_t *before, const json_t *now)
{
    return !landmarks_differing_fact(before, now) &&
           (share(before, now, "server") || share_an_address(before, now));
}

json_t *landmarks_renewed(const json_t *before, const json_t *now)
{
    json_t *renewed = json_deep_copy(now);
    if (before && landmarks_same_source(before, now))
        json_object_update_missing(json_object_get(renewed, "facts"), json_object_get(before, "facts"));
    return renewed;
}

/* Stored landmarks may be from before a restart, and so have another "server". */
gboolean landmarks_same_database(const json_t *one, const json_t *other)
{
    if (!one || !other || landmarks_differing_fact(one, other))
        return FALSE;
    if (share(one, other, "server"))
        return TRUE;
    if (g_strcmp0(json_text(one, "cluster"), json_text(other, "cluster")) != 0)
        return FALSE;
    gboolean has_standby = json_flag(one, "standby") || json_flag(other, "standby");
    return (has_standby && share(one, other, "cluster")) || share_an_address(one, other);
}

gboolean landmarks_last(const json_t *landmarks)
{
    return !json_object_get(landmarks, "server");
}
