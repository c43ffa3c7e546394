#include "core/error.h"

typedef struct {
    ReasonKind reason;
} WeirErrorPrivate;

static void weir_error_private_init(WeirErrorPrivate *extra)
{
    extra->reason = REASON_NONE;
}

static void weir_error_private_copy(const WeirErrorPrivate *from, WeirErrorPrivate *to)
{
    *to = *from;
}

static void weir_error_private_clear(G_GNUC_UNUSED WeirErrorPrivate *extra)
{
}

G_DEFINE_EXTENDED_ERROR(WeirError, weir_error)

G_GNUC_PRINTF(3, 0) static void set(GError **error, ErrorCode code, const char *format, va_list args)
{
    if (error)
        g_propagate_error(error, g_error_new_valist(WEIR_ERROR, code, format, args));
}

gboolean fail_as(GError **error, ErrorCode code, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    set(error, code, format, args);
    va_end(args);
    return FALSE;
}

gpointer fail_null(GError **error, ErrorCode code, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    set(error, code, format, args);
    va_end(args);
    return NULL;
}

gboolean fail_context(GError **error, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_autofree char *context = g_strdup_vprintf(format, args);
    va_end(args);
    g_prefix_error(error, "%s: ", context);
    return FALSE;
}

gboolean fail_with(GError **error, GError **cause)
{
    g_propagate_error(error, g_steal_pointer(cause));
    return FALSE;
}

gboolean error_is(const GError *error, ErrorCode code)
{
    return g_error_matches(error, WEIR_ERROR, code);
}

static ReasonKind named_reason(const GError *error)
{
    const WeirErrorPrivate *extra = error->domain == WEIR_ERROR ? weir_error_get_private(error) : NULL;
    return extra ? extra->reason : REASON_NONE;
}

gboolean fail_because(GError **error, ReasonKind kind)
{
    gboolean is_ours = error && *error && (*error)->domain == WEIR_ERROR;
    WeirErrorPrivate *extra = is_ours ? weir_error_get_private(*error) : NULL;
    if (extra && !extra->reason)
        extra->reason = kind;
    return FALSE;
}

ReasonKind error_reason(const GError *error)
{
    static const struct {
        ErrorCode code;
        ReasonKind kind;
    } KINDS[] = {
        {ERROR_BLOCKED, REASON_LOCKED},  {ERROR_DENIED, REASON_DENIED}, {ERROR_NOT_FOUND, REASON_MISSING},
        {ERROR_INVALID, REASON_INVALID}, {ERROR_DATA, REASON_BAD_DATA}, {ERROR_CONFLICT, REASON_CONFLICT},
    };
    if (!error)
        return REASON_NONE;
    if (named_reason(error))
        return named_reason(error);
    for (guint i = 0; i < G_N_ELEMENTS(KINDS); i++)
        if (error_is(error, KINDS[i].code))
            return KINDS[i].kind;
    return REASON_UNAVAILABLE;
}
