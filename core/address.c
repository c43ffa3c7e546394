#include "core/address.h"

#include <arpa/inet.h>
#include <string.h>

gboolean host_is_this_machine(const char *host)
{
    struct in_addr four;
    struct in6_addr six;
    if (inet_pton(AF_INET, host, &four) == 1)
        return ntohl(four.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    if (inet_pton(AF_INET6, host, &six) == 1)
        return IN6_IS_ADDR_LOOPBACK(&six);
    return *host == '/' || *host == '@' || g_ascii_strcasecmp(host, "localhost") == 0;
}

/* Where its hosts begin. */
static const char *after_user(const char *url)
{
    const char *scheme_end = strstr(url, "://"), *start = scheme_end ? scheme_end + 3 : url;
    const char *user_end = memchr(start, '@', strcspn(start, "/"));
    return user_end ? user_end + 1 : start;
}

char *url_with_parameter(const char *url, const char *parameter)
{
    const char *rest = after_user(url);
    gboolean is_open = g_str_has_suffix(rest, "?") || g_str_has_suffix(rest, "&");
    const char *joint = is_open ? "" : strchr(rest, '?') ? "&" : strchr(rest, '/') ? "?" : "/?";
    return g_strconcat(url, joint, parameter, NULL);
}

gboolean url_has_password(const char *url)
{
    return g_regex_match_simple("^[^/]*://[^/:@?#]*:[^/@?#]+@", url, 0, 0);
}
