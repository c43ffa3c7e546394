/* The files that tell a program which stream to read, and from where. */
#include "connectors/exec/streams.h"

static void append_slice(GString *out, const Slice *slice)
{
    g_string_append_len(out, slice->text, slice->length);
}

/* `,"name":value`, when there is a value. */
static void append_member(GString *out, const char *name, const Slice *value)
{
    if (!value || value->kind == SLICE_NULL)
        return;
    g_string_append_printf(out, ",\"%s\":", name);
    append_slice(out, value);
}

/* An object's members, each after a comma, but for the named ones. */
static void append_members(GString *out, const Slice *object, const char *const *except)
{
    if (!slice_is(object, SLICE_OBJECT))
        return;
    FOR_EACH_SLICE(member, object) {
        g_autoptr(GString) name = g_string_new(NULL);
        slice_append_name(name, member);
        if (g_strv_contains(except, name->str))
            continue;
        g_string_append_c(out, ',');
        g_string_append_len(out, member->name, member->text + member->length - member->name);
    }
}

static gboolean is_incremental(const ProgramStream *stream)
{
    return stream->entity->capability != CAPABILITY_NONE;
}

static void append_airbyte_stream(GString *out, const ProgramStream *stream)
{
    g_string_append_printf(out, "{\"sync_mode\":\"%s\",\"destination_sync_mode\":\"append\"",
                           is_incremental(stream) ? "incremental" : "full_refresh");
    append_member(out, "stream", stream->declared);
    append_member(out, "cursor_field", slice_member(stream->declared, "default_cursor_field"));
    append_member(out, "primary_key", slice_member(stream->declared, "source_defined_primary_key"));
    g_string_append_c(out, '}');
}

static gboolean is_about_stream(const Slice *entry)
{
    return !slice_find(entry, "breadcrumb.0");
}

const Slice *singer_metadata(const Slice *stream)
{
    const Slice *entries = slice_member(stream, "metadata");
    if (slice_is(entries, SLICE_ARRAY))
        FOR_EACH_SLICE(entry, entries)
            if (is_about_stream(entry))
                return slice_member(entry, "metadata");
    return NULL;
}

const Slice *singer_cursor(const Slice *stream)
{
    const Slice *metadata = singer_metadata(stream);
    const Slice *candidates[] = {slice_member(metadata, "replication-key"),
                                 slice_member(stream, "replication_key"),
                                 slice_find(metadata, "valid-replication-keys.0")};
    if (slice_says(slice_member(metadata, "forced-replication-method"), "FULL_TABLE"))
        return NULL;
    for (guint i = 0; i < G_N_ELEMENTS(candidates); i++)
        if (slice_is(candidates[i], SLICE_STRING))
            return candidates[i];
    return NULL;
}

static void append_singer_fields(GString *out, const Slice *entries)
{
    if (!slice_is(entries, SLICE_ARRAY))
        return;
    FOR_EACH_SLICE(entry, entries) {
        if (is_about_stream(entry))
            continue;
        const Slice *metadata = slice_member(entry, "metadata");
        g_string_append_printf(out, ",{\"metadata\":{\"selected\":%s",
                               slice_says(slice_member(metadata, "inclusion"), "unsupported") ? "false"
                                                                                              : "true");
        append_members(out, metadata, (const char *const[]){"selected", NULL});
        g_string_append_c(out, '}');
        append_member(out, "breadcrumb", slice_member(entry, "breadcrumb"));
        g_string_append_c(out, '}');
    }
}

/* The other streams are listed too, since some taps take one that is left out for selected. */
static void append_singer_stream(GString *out, const ProgramStream *stream, gboolean chosen)
{
    g_string_append_printf(out,
                           "{\"metadata\":[{\"breadcrumb\":[],\"metadata\":{\"selected\":%s,"
                           "\"replication-method\":\"%s\"",
                           chosen ? "true" : "false", is_incremental(stream) ? "INCREMENTAL" : "FULL_TABLE");
    append_member(out, "replication-key", singer_cursor(stream->declared));
    append_members(out, singer_metadata(stream->declared),
                   (const char *const[]){"selected", "replication-method", "replication-key", NULL});
    g_string_append(out, "}}");
    append_singer_fields(out, slice_member(stream->declared, "metadata"));
    g_string_append_c(out, ']');
    append_members(out, stream->declared, (const char *const[]){"metadata", NULL});
    g_string_append_c(out, '}');
}

char *catalog_choosing(Protocol protocol, const GPtrArray *streams, const ProgramStream *chosen)
{
    GString *out = g_string_new("{\"streams\":[");
    if (protocol == PROTOCOL_AIRBYTE) {
        append_airbyte_stream(out, chosen);
    } else {
        FOR_EACH(const ProgramStream, stream, streams) {
            g_string_append(out, stream_index ? "," : "");
            append_singer_stream(out, stream, stream == chosen);
        }
    }
    return g_string_free(g_string_append(out, "]}"), FALSE);
}

char *state_file_of(Protocol protocol, const Message *message)
{
    const Slice *state = message->body, *type = slice_member(state, "type");
    gboolean is_bare =
        protocol == PROTOCOL_SINGER || !(slice_says(type, "STREAM") || slice_says(type, "GLOBAL"));
    const Slice *contents = protocol == PROTOCOL_SINGER  ? state
                            : is_bare                    ? slice_member(state, "data")
                            : slice_says(type, "STREAM") ? slice_find(state, "stream.stream_state")
                                                         : slice_member(state, "global");
    if (!contents || contents->kind == SLICE_NULL)
        return NULL;
    return is_bare ? g_strndup(contents->text, contents->length)
                   : g_strdup_printf("[%.*s]", (int)state->length, state->text);
}
