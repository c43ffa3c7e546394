#include "core/http/sigv4.h"

#include <stdlib.h>
#include <string.h>

#include "core/error.h"
#include "core/strv.h"

#define ALGORITHM "AWS4-HMAC-SHA256"

enum { DIGEST_BYTES = 32 };

static char *sha256_hex(const char *text)
{
    return g_compute_checksum_for_string(G_CHECKSUM_SHA256, text, -1);
}

static GStrv sorted(GStrv list)
{
    qsort(list, g_strv_length(list), sizeof *list, strv_compare_items);
    return list;
}

static GStrv sorted_names(json_t *headers)
{
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    const char *name;
    json_t *value;
    json_object_foreach(headers, name, value)
        g_strv_builder_add(builder, name);
    return sorted(g_strv_builder_end(builder));
}

static char *canonical_request(const char *method, GUri *uri, const json_t *headers, GStrv names)
{
    const char *path = g_uri_get_path(uri), *query = g_uri_get_query(uri);
    g_auto(GStrv) fields = sorted(g_strsplit(query ? query : "", "&", -1));
    g_autofree char *ordered = g_strjoinv("&", fields), *listed = g_strjoinv(";", names),
                    *body = sha256_hex("");
    GString *text = g_string_new(NULL);
    g_string_printf(text, "%s\n%s\n%s\n", method, *path ? path : "/", ordered);
    FOR_EACH_STRING(name, names)
        g_string_append_printf(text, "%s:%s\n", name, json_text(headers, name));
    g_string_append_printf(text, "\n%s\n%s", listed, body);
    return g_string_free(text, FALSE);
}

/* The key that signs is the secret, hashed with each part of the scope in turn. */
static char *signature_of(const char *text, const char *secret, const char *scope)
{
    g_autoptr(GString) key = g_string_append(g_string_new("AWS4"), secret);
    g_auto(GStrv) parts = g_strsplit(scope, "/", -1);
    FOR_EACH_STRING(part, parts) {
        g_autoptr(GHmac) hmac = g_hmac_new(G_CHECKSUM_SHA256, (const guchar *)key->str, key->len);
        g_hmac_update(hmac, (const guchar *)part, -1);
        g_string_set_size(key, DIGEST_BYTES);
        g_hmac_get_digest(hmac, (guint8 *)key->str, &key->len);
    }
    return g_compute_hmac_for_string(G_CHECKSUM_SHA256, (const guchar *)key->str, key->len, text, -1);
}

static json_t *host_header(GUri *uri)
{
    int port = g_uri_get_port(uri);
    return port < 0 ? json_string(g_uri_get_host(uri)) : json_sprintf("%s:%d", g_uri_get_host(uri), port);
}

gboolean sigv4_sign(const AwsSigner *signer, const char *method, const char *url, json_t *headers,
                    GError **error)
{
    g_autoptr(GUri) uri = g_uri_parse(url, G_URI_FLAGS_ENCODED, NULL);
    if (!uri || !g_uri_get_host(uri))
        return fail_as(error, ERROR_INVALID, "the address of AWS's service is not a URL");
    g_autoptr(GDateTime) now = g_date_time_new_now_utc();
    g_autofree char *stamp = g_date_time_format(now, "%Y%m%dT%H%M%SZ");
    json_object_update_new(headers, json_pack("{so ss ss*}", "host", host_header(uri), "x-amz-date", stamp,
                                              "x-amz-security-token", signer->session_token));

    g_auto(GStrv) names = sorted_names(headers);
    g_autofree char *request = canonical_request(method, uri, headers, names), *digest = sha256_hex(request);
    g_autofree char *scope =
        g_strdup_printf("%.8s/%s/%s/aws4_request", stamp, signer->region, signer->service);
    g_autofree char *text = g_strjoin("\n", ALGORITHM, stamp, scope, digest, NULL);
    g_autofree char *signature = signature_of(text, signer->secret, scope), *listed = g_strjoinv(";", names);
    json_object_set_new(headers, "Authorization",
                        json_sprintf(ALGORITHM " Credential=%s/%s, SignedHeaders=%s, Signature=%s",
                                     signer->key_id, scope, listed, signature));
    return TRUE;
}
