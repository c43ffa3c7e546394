#include "core/google/aws.h"

#include <string.h>

#include "core/error.h"
#include "core/http/address.h"
#include "core/http/sigv4.h"
#include "core/http/token.h"
#include "core/redact.h"

/* The pattern's first group in `text`, or NULL. */
static char *find(const char *pattern, const char *text)
{
    g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    return g_regex_match(regex, text, 0, &match) ? g_match_info_fetch(match, 1) : NULL;
}

/* Asks EC2's metadata service, with a session token if the file says where to get one (IMDSv2). */
static char *ask_instance(const Login *login, const json_t *source, const char *url, GError **error)
{
    const char *session_url = json_text(source, "imdsv2_session_token_url");
    g_autofree char *header = NULL;
    if (session_url) {
        const char *life[] = {"X-aws-ec2-metadata-token-ttl-seconds: 300", NULL};
        g_autofree char *session = login_fetch(login, "PUT", session_url, life, error);
        if (!session)
            return NULL;
        redact_register_token(session, PROOF_KEPT_FOR);
        header = g_strconcat("X-aws-ec2-metadata-token: ", session, NULL);
    }
    char *text = login_fetch(login, "GET", url, (const char *[]){header, NULL}, error);
    if (!text && !session_url)
        fail_context(error, "EC2's metadata service, for which the file may need gcloud's --enable-imdsv2");
    return text;
}

static char *find_region(const Login *login, const json_t *source, GError **error)
{
    const char *named = login_variable("AWS_REGION"), *url = json_text(source, "region_url");
    named = named ? named : login_variable("AWS_DEFAULT_REGION");
    g_autofree char *place =
        named || !url ? g_strdup(named ? named : "") : ask_instance(login, source, url, error);
    if (!place)
        return NULL;
    /* The instance gives its zone, such as us-west-2b or us-west-2-lax-1a. */
    char *region = find("^([a-z-]+-[0-9]+)", place);
    return region ? region : fail_null(error, ERROR_INVALID, "the AWS region is not known; set AWS_REGION");
}

/* Keys are {"AccessKeyId", "SecretAccessKey", "Token"}, as AWS's metadata services give them. */
static json_t *parse_keys(const char *text)
{
    json_t *keys = text ? login_parse(text) : NULL;
    return text && !keys ? json_object() : keys;
}

/* EKS, with IAM roles for service accounts. */
static json_t *assume_role(const Login *login, const char *token_path, const char *sts_url, GError **error)
{
    g_autofree char *identity = login_read_file(token_path, error);
    if (!identity)
        return NULL;
    redact_register_token(identity, PROOF_KEPT_FOR);
    const char *session = login_variable("AWS_ROLE_SESSION_NAME");
    g_autoptr(json_t) form =
        json_pack("{ss ss so so so}", "Action", "AssumeRoleWithWebIdentity", "Version", "2011-06-15",
                  "RoleArn", json_from_text(login_variable("AWS_ROLE_ARN")), "RoleSessionName",
                  json_from_text(session ? session : "weir"), "WebIdentityToken", json_from_text(identity));
    g_autofree char *body = url_encode_form(form), *url = g_strndup(sts_url, strcspn(sts_url, "?"));
    const char *headers[] = {"Content-Type: application/x-www-form-urlencoded", NULL};
    HttpRequest request = {"POST", url, headers, body, .body_length = strlen(body)};
    g_autofree char *xml = token_fetch(login->client, login->host, &request, error);
    if (!xml) {
        fail_context(error, "assuming the role in AWS_ROLE_ARN");
        return NULL;
    }
    g_autofree char *id = find("<AccessKeyId>([^<]+)", xml), *secret = find("<SecretAccessKey>([^<]+)", xml);
    g_autofree char *token = find("<SessionToken>([^<]+)", xml);
    return json_pack("{so so so}", "AccessKeyId", json_from_text(id), "SecretAccessKey",
                     json_from_text(secret), "Token", json_from_text(token));
}

/* EKS, with Pod Identity. */
static json_t *ask_pod_agent(const Login *login, const char *url, GError **error)
{
    const char *path = login_variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE");
    g_autofree char *proof = path ? login_read_file(path, error) : NULL;
    if (path && !proof)
        return NULL;
    redact_register_token(proof, PROOF_KEPT_FOR);
    g_autofree char *header = proof ? g_strconcat("Authorization: ", proof, NULL) : NULL;
    g_autofree char *text = login_fetch(login, "GET", url, (const char *[]){header, NULL}, error);
    return parse_keys(text);
}

static json_t *ask_instance_role(const Login *login, const json_t *source, GError **error)
{
    const char *roles_url = json_text(source, "url");
    if (!roles_url)
        return json_object();
    g_autofree char *role = ask_instance(login, source, roles_url, error);
    if (!role)
        return NULL;
    g_autofree char *url = g_strconcat(roles_url, "/", role, NULL);
    g_autofree char *text = ask_instance(login, source, url, error);
    return parse_keys(text);
}

/* In the order of AWS's own clients, so that a pod acts in its own role and not in its node's. */
static json_t *find_keys(const Login *login, const json_t *source, const char *sts_url, GError **error)
{
    const char *id = login_variable("AWS_ACCESS_KEY_ID"), *secret = login_variable("AWS_SECRET_ACCESS_KEY");
    if (id && secret)
        return json_pack("{so so so}", "AccessKeyId", json_from_text(id), "SecretAccessKey",
                         json_from_text(secret), "Token",
                         json_from_text(login_variable("AWS_SESSION_TOKEN")));
    const char *token_path = login_variable("AWS_WEB_IDENTITY_TOKEN_FILE");
    if (token_path && login_variable("AWS_ROLE_ARN"))
        return assume_role(login, token_path, sts_url, error);
    const char *agent = login_variable("AWS_CONTAINER_CREDENTIALS_FULL_URI");
    return agent ? ask_pod_agent(login, agent, error) : ask_instance_role(login, source, error);
}

static char *describe_request(const char *url, const AwsSigner *signer, const char *audience, GError **error)
{
    g_autoptr(json_t) headers = json_pack("{ss}", "x-goog-cloud-target-resource", audience);
    if (!sigv4_sign(signer, "POST", url, headers, error))
        return NULL;
    json_t *list = json_array(), *value;
    const char *name;
    json_object_foreach(headers, name, value)
        json_array_append_new(list, json_pack("{ss sO}", "key", name, "value", value));
    g_autoptr(json_t) request = json_pack("{ss ss so}", "url", url, "method", "POST", "headers", list);
    g_autofree char *text = json_to_text(request);
    return g_uri_escape_string(text, NULL, FALSE);
}

char *aws_subject_token(const Login *login, const json_t *source, const char *audience, GError **error)
{
    const char *pattern = json_text(source, "regional_cred_verification_url");
    if (!g_str_equal(json_text(source, "environment_id"), "aws1") || !pattern)
        return fail_null(
            error, ERROR_INVALID,
            "Weir knows only the `environment_id` aws1, with a `regional_cred_verification_url`");
    g_autofree char *region = find_region(login, source, error);
    if (!region)
        return NULL;
    g_autoptr(GString) url = g_string_new(pattern);
    g_string_replace(url, "{region}", region, 0);
    g_autoptr(json_t) keys = find_keys(login, source, url->str, error);
    if (!keys)
        return NULL;
    AwsSigner signer = {json_text(keys, "AccessKeyId"), json_text(keys, "SecretAccessKey"),
                        json_text(keys, "Token"), region, "sts"};
    if (!signer.key_id || !signer.secret)
        return fail_null(error, ERROR_DENIED, "AWS gave no keys; give the pod or the instance an IAM role");
    redact_register_token(signer.secret, PROOF_KEPT_FOR);
    redact_register_token(signer.session_token, PROOF_KEPT_FOR);
    return describe_request(url->str, &signer, audience, error);
}
