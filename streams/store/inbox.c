#include "streams/store/inbox.h"

#include <string.h>

enum {
    GROUP_EVENTS = 2000,
    GROUP_BYTES = 3 << 20,
    MOST_PAGES = 200,
    TEXT_OID = 25,
    BIGINT_OID = 20,
    BYTEA_OID = 17
};

static void put_int32(GString *out, guint32 value)
{
    g_string_append_len(out, (const char *)&(guint32){GUINT32_TO_BE(value)}, 4);
}

/* The start of a one-dimensional array in PostgreSQL's binary form. */
static GString *array_new(Oid type, guint count)
{
    GString *array = g_string_new(NULL);
    const guint32 header[] = {1, 0, type, count, 1};
    for (guint i = 0; i < G_N_ELEMENTS(header); i++)
        put_int32(array, header[i]);
    return array;
}

static void array_add(GString *array, const void *bytes, gsize length)
{
    put_int32(array, length);
    g_string_append_len(array, bytes, (gssize)length);
}

gboolean inbox_store(Store *store, const char *stream_id, const GPtrArray *events, gboolean *open,
                     GError **error)
{
    g_autoptr(GString) ids = array_new(TEXT_OID, events->len);
    g_autoptr(GString) times = array_new(BIGINT_OID, events->len);
    g_autoptr(GString) bodies = array_new(BYTEA_OID, events->len);
    FOR_EACH(const Event, event, events) {
        array_add(ids, event->id, strlen(event->id));
        array_add(times, &(gint64){GINT64_TO_BE(event->received)}, 8);
        array_add(bodies, event->body, event->length);
    }
    PgArgs args = PG_ARGS(stream_id, ids->str, times->str, bodies->str);
    args.lengths = (int[]){0, (int)ids->len, (int)times->len, (int)bodies->len};
    args.formats = (int[]){0, 1, 1, 1};
    g_autoptr(PGresult) result = pool_query(store->state, "SELECT store_events($1, $2, $3, $4)", args, error);
    *open = !result || pg_flag(result, 0, 0);
    return result != NULL;
}

static gint64 binary_int(const PGresult *rows, int row, int column)
{
    gint64 value;
    memcpy(&value, PQgetvalue(rows, row, column), sizeof value);
    return GINT64_FROM_BE(value);
}

static PGresult *take_page(Store *store, const char *stream_id, const EventGroup *group, gint64 after,
                           guint most, GError **error)
{
    PgArgs args = PG_ARGS(stream_id, group->parked_for, PG_INT(after), PG_INT(most), PG_INT(GROUP_BYTES));
    args.binary_result = TRUE;
    return pool_query(store->state, "SELECT * FROM take_events($1, $2, $3, $4, $5)", args, error);
}

/* Takes `rows`, in place of the page that is in memory. Returns the size of their bodies. */
static gsize turn_to(EventGroup *group, guint first, PGresult *rows)
{
    for (guint index = group->page_first; index < group->page_end; index++)
        group->events[index] = (Event){.received = group->events[index].received};
    PQclear(group->rows);
    group->rows = rows;
    group->page_first = first;
    group->page_end = first + PQntuples(rows);
    gsize bytes = 0;
    for (int row = 0; row < PQntuples(rows); row++) {
        group->events[first + row] = (Event){PQgetvalue(rows, row, 1), PQgetvalue(rows, row, 3),
                                             PQgetlength(rows, row, 3), binary_int(rows, row, 2)};
        bytes += PQgetlength(rows, row, 3);
    }
    return bytes;
}

static gboolean add_page(Store *store, const char *stream_id, EventGroup *group, GError **error)
{
    guint first = group->count;
    PGresult *rows =
        take_page(store, stream_id, group, first ? group->numbers[first - 1] : 0, GROUP_EVENTS, error);
    if (!rows)
        return FALSE;
    group->count += PQntuples(rows);
    group->events = g_renew(Event, group->events, group->count);
    group->numbers = g_renew(gint64, group->numbers, group->count);
    group->only_for = g_renew(const char *, group->only_for, group->count);
    group->failures = g_renew(char *, group->failures, group->count);
    for (int row = 0; row < PQntuples(rows); row++) {
        group->numbers[first + row] = binary_int(rows, row, 0);
        group->only_for[first + row] = g_intern_string(pg_text(rows, row, 4));
        group->failures[first + row] = NULL;
    }
    group->full = turn_to(group, first, rows) >= GROUP_BYTES || group->count - first == GROUP_EVENTS;
    return TRUE;
}

gboolean inbox_take(Store *store, const char *stream_id, const char *parked_for, EventGroup *group,
                    GError **error)
{
    *group = (EventGroup){.parked_for = parked_for, .leftovers = json_array()};
    return add_page(store, stream_id, group, error);
}

gboolean inbox_take_rest(Store *store, const char *stream_id, EventGroup *group, GError **error)
{
    for (guint pages = 1; group->full && pages < MOST_PAGES; pages++)
        if (!add_page(store, stream_id, group, error))
            return FALSE;
    return TRUE;
}

gboolean event_group_turn_to(Store *store, const char *stream_id, EventGroup *group, guint index,
                             GError **error)
{
    if (index >= group->page_first && index < group->page_end)
        return TRUE;
    g_autoptr(PGresult) rows = take_page(store, stream_id, group, group->numbers[index] - 1,
                                         MIN(GROUP_EVENTS, group->count - index), error);
    if (!rows)
        return FALSE;
    gboolean same = PQntuples(rows) > 0;
    for (int row = 0; same && row < PQntuples(rows); row++)
        same = binary_int(rows, row, 0) == group->numbers[index + row];
    if (!same)
        return fail_as(error, ERROR_CANCELLED, "another worker has changed the inbox");
    turn_to(group, index, g_steal_pointer(&rows));
    return TRUE;
}

void event_group_clear(EventGroup *group)
{
    for (guint i = 0; i < group->count; i++)
        g_free(group->failures[i]);
    g_free(group->failures);
    g_free(group->events);
    g_free(group->numbers);
    g_free(group->only_for);
    json_decref(group->leftovers);
    PQclear(group->rows);
}

static json_t *leftover_new(const EventGroup *group, guint index, const char *entity, const char *reason)
{
    return json_pack("{si sI ss? so?}", "index", (int)index, "id", (json_int_t)group->numbers[index],
                     "entity", entity, "error", reason ? json_from_text(reason) : NULL);
}

void event_group_leave(EventGroup *group, guint index, const char *entity, const char *refusal)
{
    json_array_append_new(group->leftovers, leftover_new(group, index, entity, refusal));
}

/* An event that is at fault itself is set aside once, for every entity. */
static char *leftovers_text(const EventGroup *group)
{
    g_autoptr(json_t) all = json_array();
    for (guint i = 0; i < group->count; i++)
        if (group->failures[i])
            json_array_append_new(all, leftover_new(group, i, NULL, group->failures[i]));
    FOR_EACH_JSON(leftover, group->leftovers)
        if (!group->failures[json_int(leftover, "index")])
            json_array_append(all, leftover);
    return json_to_text(all);
}

gboolean inbox_settle(Store *store, const Job *job, const EventGroup *group, GError **error)
{
    g_autoptr(GString) numbers = array_new(BIGINT_OID, group->count);
    for (guint i = 0; i < group->count; i++)
        array_add(numbers, &(gint64){GINT64_TO_BE(group->numbers[i])}, 8);
    g_autofree char *leftovers = leftovers_text(group);
    PgArgs args = PG_ARGS(job->stream_id, group->parked_for, numbers->str, leftovers, PG_INT(job->fence));
    args.lengths = (int[]){0, 0, (int)numbers->len, 0, 0};
    args.formats = (int[]){0, 0, 1, 0, 0};
    return pool_run(store->state, "SELECT settle_events($1, $2, $3, $4, $5)", args, error);
}

gboolean inbox_begin_parking(Store *store, const char *stream_id, const char *entity, GError **error)
{
    return pool_run(store->state,
                    "INSERT INTO jobs (stream_id, kind, subject) VALUES ($1, 'parked-events', $2)"
                    " ON CONFLICT (stream_id, kind, subject) DO UPDATE SET again = true",
                    PG_ARGS(stream_id, entity), error);
}

json_t *inbox_parked_entities(Store *store, const char *stream_id, GError **error)
{
    return pool_json(store->state,
                     "SELECT coalesce(json_object_agg(subject, true), '{}') FROM jobs"
                     " WHERE stream_id = $1 AND kind = 'parked-events'",
                     PG_ARGS(stream_id), error);
}

json_t *inbox_count_parked(Store *store, const char *stream_id, GError **error)
{
    return pool_json(
        store->state,
        "SELECT coalesce(json_object_agg(parked_for, count), '{}') FROM (SELECT parked_for, count(*)"
        " FROM inbox WHERE stream_id = $1 AND parked_for > '' AND error IS NULL GROUP BY 1) parked",
        PG_ARGS(stream_id), error);
}

json_t *inbox_list(Store *store, const char *stream_id, const char *status, gint64 offset, gint64 limit,
                   GError **error)
{
    return pool_rows(
        store->state,
        "SELECT event_id AS id, status, from_instant(received) AS \"receivedAt\", error FROM ("
        " (SELECT event_id, 'failed' AS status, received, error FROM inbox"
        "  WHERE stream_id = $1 AND error IS NOT NULL ORDER BY id DESC LIMIT $3) UNION ALL"
        " (SELECT event_id, 'pending', received, (SELECT coalesce(jobs.error, 'it waits for `' || subject || '`')"
        "   FROM jobs WHERE jobs.stream_id = $1 AND kind = 'parked-events' AND subject = parked_for)"
        "  FROM (SELECT * FROM inbox WHERE stream_id = $1 AND error IS NULL"
        "   ORDER BY parked_for DESC, id DESC LIMIT $3) waiting) UNION ALL"
        " (SELECT event_id, 'applied', received, NULL FROM inbox_seen seen WHERE stream_id = $1"
        "  AND NOT EXISTS (SELECT FROM inbox WHERE stream_id = $1 AND event_id = seen.event_id)"
        "  ORDER BY received DESC LIMIT $3)) events WHERE status = coalesce($2, status)"
        " ORDER BY status = 'applied', status, received DESC OFFSET $4 LIMIT $5",
        PG_ARGS(stream_id, status, PG_INT(offset + limit), PG_INT(offset), PG_INT(limit)), error);
}

gboolean inbox_retry(Store *store, const char *stream_id, const char *event_id, gint64 *count, GError **error)
{
    g_autoptr(PGresult) result =
        pool_query(store->state, "SELECT retry_events($1, $2)", PG_ARGS(stream_id, event_id), error);
    *count = result ? pg_int(result, 0, 0) : 0;
    return result != NULL;
}

gboolean inbox_retry_refused(Store *store, const char *stream_id, GError **error)
{
    return pool_run(store->state, "SELECT retry_events($1, NULL, true)", PG_ARGS(stream_id), error);
}

gboolean inbox_has_waiting(Store *store, const char *stream_id, gint64 until, gboolean *waiting,
                           GError **error)
{
    g_autoptr(PGresult) found = pool_query(
        store->state, "SELECT FROM inbox WHERE stream_id = $1 AND error IS NULL AND received <= $2 LIMIT 1",
        PG_ARGS(stream_id, PG_INT(until)), error);
    *waiting = found && PQntuples(found) > 0;
    return found != NULL;
}
