/* The table's record and the transactions that change it.
 *
 * Each table's record is the one row of a table of its own. BigQuery cancels transactions that change the
 * same table at once, so one table of records would let only one of a dataset's tables be written at a time.
 */
#include <string.h>

#include "adapters/bigquery/writer.h"
#include "core/digest.h"

enum { MOST_ATTEMPTS = 40, MOST_DOUBLINGS = 7 };
static const gint64 FIRST_PAUSE = 25 * G_TIME_SPAN_MILLISECOND;

#define CHECK_REVISION REQUIRE("EXISTS (SELECT 1 FROM %s WHERE revision = @revision)", OVERTAKEN) ";\n"

json_t *bq_read_record(BigQuery *bq, const char *table, gint64 *revision, GError **error)
{
    g_autofree char *ledger = companion_name(table, "table");
    g_autoptr(json_t) page = bq_table(bq, ledger, "/data", error);
    if (!page)
        return NULL;
    const json_t *row = json_array_get(json_object_get(page, "rows"), 0);
    const char *text = bq_text(row, 1);
    *revision = text ? bq_int(row, 0) : -1;
    return text ? json_parse(text, strlen(text), error) : json_object();
}

const char *bq_companion(const BqWriter *writer, const char *role)
{
    return KEEP(writer, companion_name(writer->target->table, role));
}

json_t *bq_find_companion(const BqWriter *writer, const char *role, GError **error)
{
    return bq_table(writer->bq, bq_companion(writer, role), "", error);
}

const char *bq_companion_sql(const BqWriter *writer, const char *role)
{
    return KEEP(writer, bq_table_sql(writer->bq, bq_companion(writer, role)));
}

const char *bq_identity(const BqWriter *writer)
{
    const char *created = json_text(writer->resource, "creationTime"), *name;
    json_t *type;
    guint lost = 0;
    json_object_foreach(writer->record.types, name, type)
        lost += !json_object_get(writer->live, name);
    return created ? TEXT(writer, "%s/%u", created, lost) : NULL;
}

static gboolean read_table(BqWriter *writer, GError **error)
{
    json_decref(writer->resource);
    json_decref(writer->live);
    writer->resource = bq_table(writer->bq, writer->target->table, "", error);
    writer->live = bq_live_types(writer->resource);
    return writer->resource != NULL;
}

void bq_add(const BqWriter *writer, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_string_append_vprintf(writer->script, format, args);
    va_end(args);
    g_string_append(writer->script, ";\n");
}

json_t *bq_ask(const BqWriter *writer, const char *sql, GError **error)
{
    g_autoptr(json_t) rows = bq_query(writer->bq, NULL, sql, writer->values, error);
    if (rows && json_array_size(rows) == 0)
        return fail_null(error, ERROR_TRANSIENT, "BigQuery gave no row where one was due");
    return json_incref(json_array_get(rows, 0));
}

gboolean bq_store(BqWriter *writer, gint64 *written, GError **error)
{
    json_decref(record_commit(&writer->record.base));
    json_object_set_new(writer->values, "record",
                        json_string(KEEP(writer, json_to_text(writer->record.base.stored))));
    json_object_set_new(writer->values, "revision", json_integer(writer->revision));
    const char *script = TEXT(writer,
                              "DECLARE _weir_written INT64 DEFAULT 0;\nBEGIN TRANSACTION;\n" CHECK_REVISION
                              "UPDATE %s SET revision = revision + 1, record = @record WHERE TRUE;\n"
                              "%sCOMMIT TRANSACTION;\nSELECT _weir_written",
                              writer->ledger, writer->ledger, writer->script->str);
    g_string_truncate(writer->script, 0);
    g_autoptr(json_t) result = bq_ask(writer, script, error);
    if (!result)
        return FALSE;
    if (written)
        *written += bq_int(result, 0);
    writer->revision++;
    member_set_json(&writer->deferred.changes, NULL);
    return TRUE;
}

gboolean bq_commit(BqWriter *writer, gint64 *written, GError **error)
{
    g_autoptr(json_t) changes = record_commit(&writer->record.base);
    return (writer->script->len == 0 && json_object_size(changes) == 0) || bq_store(writer, written, error);
}

gboolean bq_commit_or_defer(BqWriter *writer, GError **error)
{
    if (!writer->deferred.changes || writer->script->len > 0)
        return bq_commit(writer, NULL, error);
    const char *const deferrable[] = {"read_fence", "read_checkpoint", "load_revision", "last_use", NULL};
    g_autoptr(json_t) changes = record_commit(&writer->record.base);
    const char *key;
    json_t *value;
    json_object_foreach(changes, key, value)
        if (!g_strv_contains(deferrable, key))
            return bq_store(writer, NULL, error);
    json_object_update(writer->deferred.changes, changes);
    return TRUE;
}

/* They count as stored, and the next commit stores the whole record. */
static void apply_deferred(BqWriter *writer)
{
    Record *record = &writer->record.base;
    Deferred *deferred = &writer->deferred;
    const json_t *checkpoint = record->checkpoints[LANE_READS];
    gboolean is_as_found =
        record->fences[LANE_READS] == deferred->fence &&
        (checkpoint == deferred->checkpoint || json_equal(checkpoint, deferred->checkpoint));
    if (!is_as_found)
        member_set_json(&deferred->changes, NULL);
    if (!deferred->changes)
        return;
    json_t *stored = json_copy(record->stored);
    json_object_update(stored, deferred->changes);
    record_load(record, stored);
}

/* A change of layout renames the table to "former", and then its "copy" to the table. Both exist only between
 * the two. */
static gboolean undo_half_swap(const BqWriter *writer, GError **error)
{
    const char *const roles[] = {"former", "copy", NULL};
    FOR_EACH_STRING(role, roles) {
        g_autoptr(json_t) found = bq_find_companion(writer, role, error);
        if (!json_is_object(found))
            return found != NULL;
    }
    const char *sql = TEXT(writer, "ALTER TABLE %s RENAME TO %s", bq_companion_sql(writer, "former"),
                           QUOTED(writer, writer->target->table));
    g_autoptr(json_t) done = bq_query(writer->bq, NULL, sql, NULL, error);
    return done != NULL;
}

/* The table was the recorded one when the job began, so whatever the job left is too. */
static gboolean end_alteration(BqWriter *writer, GError **error)
{
    const char *job = TEXT(writer, "%s", writer->record.altering);
    if (!bq_await(writer->bq, job, error) || !read_table(writer, error) ||
        (json_is_null(writer->resource) && (!undo_half_swap(writer, error) || !read_table(writer, error))))
        return FALSE;
    member_set_text(&writer->record.altering, NULL);
    member_set_text(&writer->record.base.identity, bq_identity(writer));
    return bq_commit(writer, NULL, error);
}

/* The record names the job before it starts. A writer that finds it there waits for it or keeps it from
 * starting, and only then strikes it out. So no such job runs unless the record names it. */
gboolean bq_alter(BqWriter *writer, GError **error)
{
    const char *job = TEXT(writer, "weir_%s", KEEP(writer, random_hex(32)));
    const char *script = TEXT(writer, CHECK_REVISION "%s", writer->ledger, writer->script->str);
    g_string_truncate(writer->script, 0);
    member_set_text(&writer->record.altering, job);
    if (!bq_commit(writer, NULL, error))
        return FALSE;
    g_autoptr(json_t) values = json_pack("{sI}", "revision", (json_int_t)writer->revision);
    g_autoptr(GError) failure = NULL;
    g_autoptr(json_t) done = bq_query(writer->bq, job, script, values, &failure);
    return end_alteration(writer, error) && (done || fail_with(error, &failure));
}

static gboolean refresh(BqWriter *writer, GError **error)
{
    g_ptr_array_set_size(writer->sql.texts, 0);
    g_string_truncate(writer->script, 0);
    json_object_clear(writer->values);
    /* Another table's writer may have been called since. */
    json_t *stored = bq_use_dataset(writer->bq, writer->target->schema, error)
                         ? bq_read_record(writer->bq, writer->target->table, &writer->revision, error)
                         : NULL;
    if (!stored)
        return FALSE;
    record_load(&writer->record.base, stored);
    apply_deferred(writer);
    if (writer->record.altering && !end_alteration(writer, error))
        return FALSE;
    return read_table(writer, error);
}

gboolean bq_check_held(const BqWriter *writer, GError **error)
{
    g_autoptr(GError) failure = NULL;
    if (record_check_held(&writer->record.base, writer->target, bq_identity(writer), &failure))
        return TRUE;
    /* A table that changed after its record was read only seems to be another one. */
    gint64 revision = 0;
    g_autoptr(json_t) record = bq_read_record(writer->bq, writer->target->table, &revision, NULL);
    if (record && revision != writer->revision)
        failure->code = ERROR_CONFLICT;
    return fail_with(error, &failure);
}

static gboolean try_until_done(BqWriter *writer, Step step, gpointer context, gboolean *goes_first,
                               GError **error)
{
    for (guint attempt = 0;; attempt++) {
        g_autoptr(GError) failure = NULL;
        if (refresh(writer, &failure) && step(writer, context, &failure))
            return TRUE;
        if (!error_is(failure, ERROR_CONFLICT))
            return fail_with(error, &failure);
        if (attempt == MOST_ATTEMPTS)
            return fail_as(error, ERROR_TRANSIENT, "%s", failure->message);
        if (writer->target->lane == LANE_READS && !*goes_first) {
            *goes_first = TRUE;
            host_go_first(writer->bq->host, TRUE);
        }
        gint64 pause = FIRST_PAUSE << MIN(attempt, MOST_DOUBLINGS);
        if (!host_sleep(writer->bq->host, (gint64)((double)pause * g_random_double_range(0.5, 1.5)), error))
            return FALSE;
    }
}

/* A read's step takes longer than a commit of events, so steady events would overtake it at every try. */
gboolean bq_attempt(BqWriter *writer, Step step, gpointer context, GError **error)
{
    gboolean goes_first = FALSE;
    gboolean ok = try_until_done(writer, step, context, &goes_first, error);
    if (goes_first)
        host_go_first(writer->bq->host, FALSE);
    return ok;
}
