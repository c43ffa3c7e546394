#include "streams/store/inbox.h"

#include <string.h>

enum { GROUP_EVENTS = 2000, GROUP_BYTES = 3 << 20, TEXT_OID = 25, BIGINT_OID = 20, BYTEA_OID = 17 };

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

gboolean inbox_take(Store *store, const char *stream_id, const char *parked_for, EventGroup *group,
                    GError **error)
{
    PgArgs args = PG_ARGS(stream_id, parked_for, PG_INT(GROUP_EVENTS), PG_INT(GROUP_BYTES));
    args.binary_result = TRUE;
    PGresult *rows = pool_query(store->state, "SELECT * FROM take_events($1, $2, $3, $4)", args, error);
    if (!rows)
        return FALSE;
    guint count = PQntuples(rows);
    *group = (EventGroup){.parked_for = parked_for,
                          .count = count,
                          .events = g_new(Event, count),
                          .numbers = g_new(gint64, count),
                          .only_for = g_new(const char *, count),
                          .failures = g_new0(char *, count),
                          .leftovers = json_array(),
                          .rows = rows};
    gsize bytes = 0;
    for (int row = 0; row < (int)count; row++) {
        group->numbers[row] = binary_int(rows, row, 0);
        group->events[row] = (Event){PQgetvalue(rows, row, 1), PQgetvalue(rows, row, 3),
                                     PQgetlength(rows, row, 3), binary_int(rows, row, 2)};
        group->only_for[row] = pg_text(rows, row, 4);
        bytes += group->events[row].length;
    }
    group->full = count == GROUP_EVENTS || bytes >= GROUP_BYTES;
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
