/* A position and a watermark are both {"state": the text of the program's state file}. A state goes with the
 * batch that holds the last row before it, or with a later one, and so is committed no sooner than those
 * rows. */
#include "connectors/exec/read.h"

#include "connectors/http/rows.h"
#include "core/error.h"
#include "core/printable.h"

enum { LARGEST_STATE = 1 << 20, LONGEST_NAME = 100 };

typedef struct {
    Protocol protocol;
    const ProgramStream *stream;
    const ColumnSelection *selection;
    Rows *rows;
    gboolean may_resume, has_rows;
    const json_t *start;
    json_t *latest;
    json_t *position; /* the latest state, if starting there gets further than this start did */
} ProgramRead;

static gboolean take_state(ProgramRead *reading, const Message *message, GError **error)
{
    if (message->body->length > LARGEST_STATE)
        return fail_as(error, ERROR_INVALID, "the program's state is larger than %d MiB",
                       LARGEST_STATE >> 20);
    g_autofree char *text = state_file_of(reading->protocol, message);
    json_decref(reading->latest);
    reading->latest = json_pack("{ss*}", "state", text);
    gboolean moved = text && reading->has_rows && !json_equal(reading->latest, reading->start);
    reading->position = reading->may_resume && moved ? reading->latest : NULL;
    return TRUE;
}

/* A change may name a path into a field, and such a path may hold the row's values. NULL when it is not
 * known. */
static char *changed_field(const Slice *record, const Slice *change)
{
    g_autofree char *path = slice_to_text(slice_member(change, "field"));
    if (!path || slice_member(record, path))
        return g_steal_pointer(&path);
    return g_strndup(path, strcspn(path, ".["));
}

static void add_record(ProgramRead *reading, const Message *message)
{
    rows_add(reading->rows, message->body, NULL);
    reading->has_rows = TRUE;
    if (!slice_is(message->changes, SLICE_ARRAY))
        return;
    FOR_EACH_SLICE(change, message->changes) {
        g_autofree char *field = changed_field(message->body, change);
        if (field && !selection_includes(reading->selection, field))
            continue;
        g_autofree char *shown = printable_cut(field ? field : "a field", LONGEST_NAME);
        gboolean is_cut = slice_says(slice_member(change, "change"), "TRUNCATED");
        rows_reject(reading->rows,
                    g_strdup_printf("the program %s its value of %s", is_cut ? "cut" : "nulled", shown));
        return;
    }
}

static gboolean take(gpointer context, const Message *message, GError **error)
{
    ProgramRead *reading = context;
    if (message->kind == MESSAGE_RECORD && stream_owns(reading->stream, message)) {
        add_record(reading, message);
    } else if (message->kind == MESSAGE_STATE &&
               (!message->stream || stream_owns(reading->stream, message))) {
        if (!take_state(reading, message, error))
            return FALSE;
    } else {
        return TRUE;
    }
    return rows_checkpoint(reading->rows, json_incref(reading->position), error);
}

gboolean program_read_stream(ProgramSource *source, const ProgramStream *stream, const ReadRequest *request,
                             json_t **watermark, GError **error)
{
    gboolean incremental = stream->entity->capability != CAPABILITY_NONE;
    const json_t *start = !incremental ? NULL : request->position ? request->position : request->watermark;
    g_autoptr(Rows) rows = rows_new(request, stream->fields);
    /* A program that starts again from a state repeats the rows that followed it. */
    ProgramRead reading = {.protocol = source->protocol,
                           .stream = stream,
                           .selection = request->selection,
                           .rows = rows,
                           .may_resume = incremental && request->takes_repeats,
                           .start = start,
                           .latest = json_deep_copy(start)};
    g_autofree char *catalog =
        stream->declared ? catalog_choosing(source->protocol, source->streams, stream) : NULL;
    Talk talk = {.verb = source->protocol == PROTOCOL_AIRBYTE ? "read" : NULL,
                 .catalog = catalog,
                 .state = json_text(start, "state"),
                 .brings_rows = TRUE,
                 .on_message = take,
                 .context = &reading};
    gboolean ok = talk_to_program(source, &talk, error);
    g_autoptr(json_t) latest = reading.latest;
    if (!ok)
        rows_salvage(rows);
    if (!ok || !rows_flush(rows, error))
        return FALSE;
    *watermark = incremental ? g_steal_pointer(&latest) : NULL;
    return TRUE;
}
