#include "streams/run/checkpoint.h"

#include "core/digest.h"
#include "core/printable.h"
#include "core/schema/cursor.h"
#include "core/strv.h"
#include "streams/run/resync.h"

static gint64 epoch_of(const Transfer *transfer)
{
    return json_int(transfer->row, "epoch");
}

static json_t *declared_columns(const Transfer *transfer)
{
    json_t *names = json_object();
    FOR_EACH(const Column, column, transfer->entity->columns->columns)
        if (selection_includes(&transfer->leg->columns, column->name))
            json_object_set_new(names, column->name, json_string(type_name(column->type)));
    return names;
}

/* Old rows get a new column's default without changing, so only reading them all brings it. */
static gboolean has_new_columns(const Transfer *transfer, const json_t *done)
{
    g_autoptr(json_t) columns = declared_columns(transfer);
    const char *name;
    json_t *type;
    json_object_foreach(columns, name, type)
        if (!json_equal(type, json_object_get(json_object_get(done, "columns"), name)))
            return TRUE;
    return FALSE;
}

static json_t *selected_notes(const Transfer *transfer)
{
    json_t *selected = json_object(), *notes;
    const char *name;
    json_object_foreach(transfer->entity->type_notes, name, notes)
        if (selection_includes(&transfer->leg->columns, name))
            json_object_set(selected, name, notes);
    return selected;
}

static gboolean reads_differently(const Transfer *transfer, const json_t *done, const char *column)
{
    return selection_includes(&transfer->leg->columns, column) &&
           type_notes_differ(json_object_get(json_object_get(done, "notes"), column),
                             json_object_get(transfer->entity->type_notes, column));
}

static gboolean any_reads_differently(const Transfer *transfer, const json_t *done)
{
    FOR_EACH(const Column, column, transfer->entity->columns->columns)
        if (reads_differently(transfer, done, column->name))
            return TRUE;
    return FALSE;
}

/* When a label in a key is renamed, its rows come again under new keys, and only a sweep removes the old
 * ones. That also removes rows that the source deleted long ago, so it takes a person's word. */
static gboolean check_key_labels(Transfer *transfer, const Job *job, const json_t *done, GError **error)
{
    const Mode *mode = &transfer->mode;
    Load *load = &transfer->load;
    if (mode->kind != TABLE_CURRENT || mode->sweep || load->sweeps || load->rebuild || load->compares)
        return TRUE;
    FOR_EACH_STRING(name, mode->key) {
        if (schema_find(transfer->entity->columns, name)->type != TYPE_TEXT ||
            !reads_differently(transfer, done, name))
            continue;
        load->sweeps = job->confirmed;
        return load->sweeps ||
               fail_as(
                   error, ERROR_INVALID,
                   "the type of the key column `%s` has changed, so its values read differently; `weir sync backfill`"
                   " stores the rows under their new keys, and removes those that the source does not have",
                   name);
    }
    return TRUE;
}

/* Rows stored under one key cannot be matched under another. Replacing them takes a person's word. */
static gboolean check_key(Transfer *transfer, const Job *job, const json_t *done, GError **error)
{
    g_auto(GStrv) before = json_to_strv(json_object_get(done, "key"));
    const Mode *mode = &transfer->mode;
    if (!done || transfer->load.rebuild || strv_equal(before, mode->key) || !mode->key ||
        mode->kind == TABLE_SNAPSHOTS)
        return TRUE;
    g_autofree char *was = strv_join(before);
    g_autofree char *is = strv_join(mode->key);
    if (mode->kind == TABLE_VERSIONS)
        return fail_as(error, ERROR_INVALID,
                       "the source's key has changed from (%s) to (%s), and the table's history is kept under"
                       " the old one; choose another `table`, or rename or drop that one",
                       was, is);
    transfer->load.rebuild = job->confirmed || mode->kind == TABLE_LAST_READ;
    return transfer->load.rebuild || fail_as(error, ERROR_INVALID,
                                             "the source's key has changed from (%s) to (%s);"
                                             " `weir sync backfill` replaces the"
                                             " table's rows under the new one",
                                             was, is);
}

static GStrv cleared_columns(const Transfer *transfer)
{
    g_autoptr(GStrvBuilder) names = g_strv_builder_new();
    gboolean clears = !transfer->mode.incremental && !table_keeps_history(transfer->mode.kind);
    FOR_EACH(const Column, field, clears ? transfer_stored(transfer)->fields->columns : NULL)
        if (!selection_includes(&transfer->leg->columns, field->name))
            g_strv_builder_add(names, field->name);
    return g_strv_builder_end(names);
}

static GStrv added_columns(const Transfer *transfer, const json_t *done)
{
    g_autoptr(GStrvBuilder) names = g_strv_builder_new();
    FOR_EACH(const Column, column, done ? transfer->entity->columns->columns : NULL)
        if (!json_object_get(json_object_get(done, "columns"), column->name))
            g_strv_builder_add(names, column->name);
    return g_strv_builder_end(names);
}

static gboolean settle_load(Progress *progress, GError **error)
{
    Transfer *transfer = progress->transfer;
    const Job *job = progress->job;
    const Mode *mode = &transfer->mode;
    Load *load = &transfer->load;
    gboolean current = json_int(progress->done, "epoch") == epoch_of(transfer);
    load->rebuild = json_flag(transfer->row, "rebuild") && !current;
    const char *gap = json_text(transfer->row, "gap");
    load->confirmed = job->confirmed || g_strcmp0(gap, "explained") == 0;
    load->repairs = g_str_equal(job->kind, "repair");
    load->sweeps = gap || load->repairs;
    if (load->repairs && mode->conflict == CONFLICT_IGNORE)
        transfer->mode.conflict = CONFLICT_UPDATE;
    load->cleared = cleared_columns(transfer);
    load->added = added_columns(transfer, progress->done);
    if (!check_key(transfer, job, progress->done, error) ||
        !check_key_labels(transfer, job, progress->done, error))
        return FALSE;
    gboolean stale = !current || load->rebuild || has_new_columns(transfer, progress->done) ||
                     any_reads_differently(transfer, progress->done) ||
                     g_strcmp0(json_text(progress->done, "cursor"), mode->cursor) != 0;
    load->whole = stale || !g_str_equal(job->kind, "poll") || !mode->incremental;
    if (!stale && !resync_narrow(transfer, job, json_object_get(progress->done, "resync"), error))
        return FALSE;
    load->window_column = transfer->entity->window_column;
    load->window_from = json_text(json_object_get(progress->done, "watermark"), "window_from");
    load->fills = !progress->done && transfer->entity->seldom_repeats && mode->conflict != CONFLICT_IGNORE &&
                  transfer->writer->adapter->fills_optimistically;
    load_settle(load, mode);
    return TRUE;
}

static void start_cursor(Progress *progress)
{
    Transfer *transfer = progress->transfer;
    ReadRequest *request = &transfer->request;
    gboolean onwards = !transfer->load.whole;
    json_t *high = json_object_get(progress->done, "high");
    request->cursor = transfer->mode.incremental ? transfer->mode.cursor : NULL;
    request->watermark = onwards ? json_object_get(progress->done, "watermark") : NULL;
    if (transfer->resync_from)
        request->watermark = transfer->resync_from;
    if (!onwards && transfer->mode.incremental && !transfer->load.rebuild && !transfer->load.compares &&
        json_int(progress->done, "epoch") == epoch_of(transfer))
        request->superseded = json_object_get(progress->done, "watermark");
    progress->high = onwards && high ? json_integer_value(high) : CURSOR_NONE;
    progress->cursor_column = schema_index(request->columns, request->cursor);
    /* A source that sees late commits by itself needs no overlap. */
    gboolean exact = transfer->entity->capability == CAPABILITY_FULL_SUPPORT;
    if (request->cursor && (!exact || request->watermark))
        request->since = progress->since = cursor_since(
            schema_column(request->columns, progress->cursor_column)->type, progress->high, !exact);
}

/* A read goes on only as the same read of the same thing. */
static char *shape_of(const Transfer *transfer)
{
    const Load *load = &transfer->load;
    g_autoptr(json_t) shape = json_pack(
        "[I bbbb o o s? s? b]", (json_int_t)epoch_of(transfer), load->whole, load->staged, load->compares,
        load->rebuild, declared_columns(transfer), json_from_strv(STRV(transfer->mode.key)),
        transfer->request.since, transfer->query.keyset_column, transfer->query.descending);
    g_autoptr(json_t) notes = selected_notes(transfer);
    if (json_object_size(notes) > 0)
        json_array_append(shape, notes);
    g_autofree char *text = json_to_text(shape);
    return digest_hex(text, 16);
}

/* After a restart the rows come from a later snapshot, and a high value seen there could hide a change to a
 * row that was read before. Instants are safe, as none after the read's start is counted. */
static gboolean may_follow_across_snapshots(const Progress *progress)
{
    const Transfer *transfer = progress->transfer;
    const Mode *mode = &transfer->mode;
    return transfer->entity->capability == CAPABILITY_FULL_SUPPORT ||
           schema_column(transfer->request.columns, progress->cursor_column)->type == TYPE_INSTANT ||
           (strv_length(mode->key) == 1 && mode->key_is_unique && strv_has(mode->key, mode->cursor));
}

static void resume_if_possible(Progress *progress, const json_t *open)
{
    Transfer *transfer = progress->transfer;
    json_t *position = json_object_get(open, "position");
    if (!position || transfer->starts_over || transfer->load.compares ||
        !transfer_stored(transfer)->can_resume || json_int(open, "job") != progress->job->id ||
        g_strcmp0(json_text(open, "shape"), progress->shape) != 0)
        return;
    transfer->load.resumed = TRUE;
    transfer->request.position = progress->position = json_incref(position);
    progress->started = json_int(open, "started");
    progress->high = json_int(open, "high");
    progress->rows = json_int(open, "rows");
    if (progress->cursor_column >= 0 && !may_follow_across_snapshots(progress))
        progress->cursor_column = -1;
}

gboolean progress_start(Progress *progress, Transfer *transfer, const Job *job, GError **error)
{
    const Stored *stored = transfer_stored(transfer);
    json_t *done = json_object_get(stored->checkpoint, "done");
    *progress = (Progress){.transfer = transfer, .job = job, .started = g_get_real_time()};
    progress->already_done = !transfer->load.compares && json_int(done, "job") == job->id &&
                             json_int(done, "epoch") == epoch_of(transfer);
    /* Whoever emptied the table wants it filled again. */
    progress->done = stored->empty ? NULL : json_incref(done);
    if (progress->already_done)
        return TRUE;
    if (!settle_load(progress, error))
        return FALSE;
    start_cursor(progress);
    progress->shape = shape_of(transfer);
    resume_if_possible(progress, json_object_get(stored->checkpoint, "open"));
    return TRUE;
}

void progress_clear(Progress *progress)
{
    json_decref(progress->done);
    json_decref(progress->position);
    g_free(progress->shape);
    g_free(progress->since);
}

char *progress_drift(const Progress *progress)
{
    const Transfer *transfer = progress->transfer;
    json_t *before = json_object_get(progress->done, "columns"), *type;
    if (json_int(progress->done, "epoch") != epoch_of(transfer))
        return NULL;
    g_autoptr(json_t) now = declared_columns(transfer);
    g_autoptr(GString) text = g_string_new(NULL);
    const char *name;
    json_object_foreach(now, name, type)
        if (!json_equal(type, json_object_get(before, name)))
            g_string_append_printf(text,
                                   json_text(before, name) ? "; `%s` became %s" : "; `%s` was added as %s",
                                   name, json_string_value(type));
        else if (reads_differently(transfer, progress->done, name))
            g_string_append_printf(text, "; the type of `%s` changed", name);
    json_object_foreach(before, name, type)
        if (!schema_find(transfer->entity->columns, name))
            g_string_append_printf(text, "; `%s` left the source, and its stored values stay", name);
    return text->len ? printable_cut(text->str + 2, 1000) : NULL;
}

void progress_observe(Progress *progress, const Batch *batch)
{
    progress->rows += batch->rows;
    if (progress->cursor_column >= 0)
        progress->high = cursor_observe(batch, progress->cursor_column, progress->started, progress->high);
}

json_t *progress_checkpoint(const Progress *progress, const json_t *position)
{
    return json_pack("{sO* s{sI ss sI sI sI sO*}}", "done", progress->done, "open", "job",
                     (json_int_t)progress->job->id, "shape", progress->shape, "started",
                     (json_int_t)progress->started, "high", (json_int_t)progress->high, "rows",
                     (json_int_t)progress->rows, "position", position);
}

json_t *progress_first_checkpoint(const Progress *progress)
{
    return json_pack("{sO*}", "done", progress->done);
}

json_t *progress_final_checkpoint(const Progress *progress, const json_t *watermark)
{
    const Transfer *transfer = progress->transfer;
    return json_pack(
        "{s{sI sI so so so ss* sI sO* so*}}", "done", "job", (json_int_t)progress->job->id, "epoch",
        (json_int_t)epoch_of(transfer), "key", json_from_strv(STRV(transfer->mode.key)), "columns",
        declared_columns(transfer), "notes", selected_notes(transfer), "cursor", transfer->mode.cursor,
        "high", (json_int_t)progress->high, "watermark", watermark, "resync",
        resync_note(transfer, json_object_get(progress->done, "resync"), progress->started, watermark));
}
