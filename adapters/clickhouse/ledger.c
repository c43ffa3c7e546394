/* _weir_tables: a table's record, a row for each of its keys, and the guards that read it. */
#include "adapters/clickhouse/writer.h"

enum { SHADOW_PAUSE = G_USEC_PER_SEC / 5, MOST_SHADOW_PAUSES = 25 };

json_t *ch_query(const ChWriter *writer, GError **error, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_autofree char *sql = ch_vformat(format, args);
    va_end(args);
    return ch_send(writer->ch, writer->turn, sql, NULL, error);
}

gboolean ch_run(const ChWriter *writer, GError **error, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_autofree char *sql = ch_vformat(format, args);
    va_end(args);
    g_autoptr(json_t) rows = ch_send(writer->ch, writer->turn, sql, NULL, error);
    return rows != NULL;
}

const json_t *ch_seen(const ChWriter *writer, const char *name)
{
    return json_object_get(writer->tables, name);
}

const json_t *ch_seen_column(const ChWriter *writer, const char *name)
{
    FOR_EACH_JSON(column, writer->columns)
        if (g_strcmp0(json_text(column, "name"), name) == 0)
            return column;
    return NULL;
}

char *ch_scratch_name(const ChWriter *writer, const char *role, gint64 fence)
{
    return ch_format("%s%s_%s_%d", writer->scratch, role, lane_name(writer->target.lane), fence);
}

static const char *identity_of(const ChWriter *writer)
{
    return json_text(ch_seen(writer, writer->target.table), "uuid");
}

static gboolean look(ChWriter *writer, gboolean with_ledger, GError **error)
{
    const Target *target = &writer->target;
    g_autofree char *view = ch_view_name(writer, FALSE), *other_view = ch_view_name(writer, TRUE);
    g_autofree char *record =
        ch_format(" UNION ALL SELECT 'key', key, value, 0 FROM %s FINAL WHERE table_name = %L",
                  writer->ledger, target->table);
    g_autoptr(json_t) rows = ch_query(
        writer, error,
        "SELECT * FROM (SELECT 'now' AS kind, '' AS name, '' AS value, toUnixTimestamp64Micro(now64(6)) AS n"
        " UNION ALL SELECT 'table', name, toJSONString(map('uuid', toString(uuid), 'engine', engine_full,"
        "  'engine_name', engine, 'comment', comment)), toInt64(ifNull(total_rows, 0))"
        "  FROM system.tables WHERE database = %L"
        "  AND (name IN (%L, %L, %L, '_weir_tables') OR startsWith(name, %L))"
        " UNION ALL SELECT 'blocks', '', toJSONString([min(min_block_number), max(max_block_number)]), 0"
        "  FROM system.parts WHERE database = %L AND table = %L AND active AND rows > 0 HAVING count() > 0"
        " UNION ALL SELECT 'column', name, toJSONString(map('type', type, 'default', default_kind,"
        "  'sorts', toString(is_in_sorting_key), 'parts', toString(is_in_partition_key))), toInt64(position)"
        "  FROM system.columns WHERE database = %L AND table = %L%s) ORDER BY n",
        target->schema, target->table, view, other_view, writer->scratch, target->schema, target->table,
        target->schema, target->table, with_ledger ? record : "");
    if (!rows)
        return FALSE;
    json_object_clear(writer->record);
    json_object_clear(writer->tables);
    json_array_clear(writer->columns);
    g_clear_pointer(&writer->blocks, json_release);
    FOR_EACH_JSON(row, rows) {
        const char *kind = json_text(row, "kind"), *name = json_text(row, "name");
        json_t *value = json_loads(json_text(row, "value"), JSON_DECODE_ANY, NULL);
        if (g_strcmp0(kind, "key") == 0) {
            json_object_set_new(writer->record, name, value);
        } else if (g_strcmp0(kind, "table") == 0) {
            json_object_set(value, "rows", json_object_get(row, "n"));
            json_object_set_new(writer->tables, name, value);
        } else if (g_strcmp0(kind, "column") == 0) {
            json_object_set(value, "name", json_object_get(row, "name"));
            json_array_append_new(writer->columns, value);
        } else if (g_strcmp0(kind, "blocks") == 0) {
            writer->blocks = value;
        } else {
            writer->now = json_int(row, "n");
            json_decref(value);
        }
    }
    return TRUE;
}

/* TRUNCATE keeps a table's identity, and the next insert would hide that it was empty. But inserts are
 * numbered, and a merged part keeps the lowest of its numbers. A TTL can take all rows away too, and should.
 */
static gboolean was_emptied(const ChWriter *writer)
{
    const json_t *last = json_object_get(writer->record, "last_block");
    if (!identity_of(writer) || ch_has_ttl(writer))
        return FALSE;
    if (g_strcmp0(json_text(last, "identity"), identity_of(writer)) != 0)
        return writer->had_rows && !writer->blocks;
    return !writer->blocks ||
           json_integer_value(json_array_get(writer->blocks, 0)) > json_int(last, "number");
}

static json_t *last_block(const ChWriter *writer)
{
    return writer->blocks ? json_pack("{ss? sO}", "identity", identity_of(writer), "number",
                                      json_array_get(writer->blocks, 1))
                          : json_null();
}

static char *value_text(const json_t *value)
{
    return value ? json_to_text(value) : g_strdup("");
}

/* A condition that fails the statement if these keys of the record have changed since the last look. */
static char *guard(const ChWriter *writer, gboolean with_identity)
{
    g_autofree char *fence = g_strconcat(lane_name(writer->target.lane), "_fence", NULL);
    const char *keys[] = {"stream_id", "entity", "shape", fence, with_identity ? "identity" : NULL, NULL};
    GString *sql = g_string_new("(SELECT throwIf(0");
    FOR_EACH_STRING(key, keys) {
        g_autofree char *value = value_text(json_object_get(writer->record, key));
        ch_append(sql, " OR anyIf(value, key = %L) != %L", key, value);
    }
    ch_append(sql, ") FROM %s FINAL WHERE table_name = %L) = 0", writer->ledger, writer->target.table);
    return g_string_free(sql, FALSE);
}

static gboolean store(ChWriter *writer, json_t *changes, gboolean with_identity, GError **error)
{
    g_autoptr(json_t) taken = changes;
    json_object_set_new(taken, "last_block", last_block(writer));
    g_autoptr(GString) pairs = g_string_new(NULL);
    const char *key;
    json_t *value;
    json_object_foreach(taken, key, value) {
        g_autofree char *text = value_text(value);
        if (!json_equal(value, json_object_get(writer->record, key)))
            ch_append(list_next(pairs), "(%L, %L)", key, text);
    }
    g_autofree char *held = guard(writer, with_identity);
    gboolean ok = pairs->len == 0 ||
                  ch_run(writer, error,
                         "INSERT INTO %s SELECT %L, pair.1, pair.2, (SELECT max(revision) + 1 FROM %s)"
                         " FROM (SELECT arrayJoin([%s]) AS pair) WHERE %s",
                         writer->ledger, writer->target.table, writer->ledger, pairs->str, held);
    json_object_update(writer->record, taken);
    return ok;
}

gboolean ch_store(ChWriter *writer, json_t *changes, GError **error)
{
    return store(writer, changes, writer->has_shadow, error);
}

/* Whoever sees that an exchange has happened completes it, in case its writer was killed. */
static gboolean settle_exchange(ChWriter *writer, GError **error)
{
    json_t *exchange = json_object_get(writer->record, "exchange");
    if (!json_is_object(exchange) || g_strcmp0(json_text(exchange, "identity"), identity_of(writer)) != 0)
        return TRUE;
    json_t *changes = json_copy(exchange);
    json_object_set_new(changes, "exchange", json_null());
    return store(writer, changes, TRUE, error);
}

static gboolean catch_up(ChWriter *writer, GError **error)
{
    return look(writer, TRUE, error) && settle_exchange(writer, error);
}

gboolean ch_hold(ChWriter *writer, GError **error)
{
    if (!catch_up(writer, error))
        return FALSE;
    const char *identity = was_emptied(writer) ? "emptied" : identity_of(writer);
    writer->had_rows = writer->blocks != NULL;
    return record_check_held(writer->record, &writer->target, identity, error);
}

/* Sets *name to the shadow of another worker, if there is one. */
static gboolean find_other_shadow(ChWriter *writer, char **name, GError **error)
{
    g_autofree char *own = ch_scratch_name(writer, "shadow", writer->target.fence);
    g_autoptr(json_t) rows = ch_query(
        writer, error,
        "SELECT name FROM system.tables WHERE database = %L AND startsWith(name, '%sshadow') AND name != %L",
        writer->target.schema, writer->scratch, own);
    *name = g_strdup(json_text(json_array_get(rows, 0), "name"));
    return rows != NULL;
}

/* Rows written while another worker builds a shadow would go with the old table, so they wait. A worker that
 * lets many turns pass is taken for dead: without its shadow it can exchange nothing. */
gboolean ch_insert(ChWriter *writer, const char *sql, const GString *data, GError **error)
{
    g_autofree char *held = guard(writer, writer->has_shadow);
    g_autofree char *own = ch_scratch_name(writer, "shadow", writer->target.fence);
    g_autofree char *guarded =
        ch_format("%s AND %s AND (SELECT throwIf(count() > 0) FROM system.tables WHERE database = %L"
                  " AND startsWith(name, '%sshadow') AND name != %L) = 0%s",
                  sql, held, writer->target.schema, writer->scratch, own, data ? " FORMAT RowBinary" : "");
    for (guint pauses = 0;; pauses++) {
        g_autoptr(GError) failure = NULL;
        g_autoptr(json_t) rows = ch_send(writer->ch, writer->turn, guarded, data, &failure);
        g_autofree char *other = NULL;
        if (rows)
            return TRUE;
        if (writer->ch->last_code != CH_GUARD_FAILED || !find_other_shadow(writer, &other, NULL) || !other)
            return fail_with(error, &failure);
        if (pauses == MOST_SHADOW_PAUSES)
            return ch_run(writer, error, "DROP TABLE IF EXISTS %I.%I", writer->target.schema, other) &&
                   fail_with(error, &failure);
        if (!host_sleep(writer->ch->host, SHADOW_PAUSE, error))
            return FALSE;
    }
}

/* A typo in a flow must not be able to overwrite a table of someone else's. */
static gboolean inspect_table(ChWriter *writer, GError **error)
{
    const Target *target = &writer->target;
    const char *engine = json_text(ch_seen(writer, target->table), "engine_name");
    writer->base.stored.empty = TRUE;
    if (!engine)
        return TRUE;
    if (!g_str_equal(engine, "MergeTree") && !g_str_equal(engine, "ReplacingMergeTree"))
        return fail_as(error, ERROR_INVALID,
                       "%s.%s has the engine %s, and Weir can write safely only to MergeTree and"
                       " ReplacingMergeTree; choose another name, and Weir creates the table",
                       target->schema, target->table, engine);
    g_autoptr(json_t) any = ch_query(writer, error, "SELECT 1 FROM %s LIMIT 1", writer->table);
    if (!any)
        return FALSE;
    writer->base.stored.empty = json_array_size(any) == 0;
    g_autofree char *remedy =
        ch_format("run: ALTER TABLE %s ADD COLUMN " COLUMN_SYNCED_AT " " INSTANT_TYPE, writer->table);
    return writer->base.stored.empty || ch_seen_column(writer, COLUMN_SYNCED_AT) ||
           fail_foreign_table(target, remedy, error);
}

/* Only an Atomic database gives a table an identity and exchanges two at once. A Replicated or Shared one
 * does too, but on several servers, between which statements do not take turns. */
static gboolean inspect_database(const ChWriter *writer, gboolean *exists, GError **error)
{
    const char *name = writer->target.schema;
    g_autoptr(json_t) found =
        ch_query(writer, error, "SELECT engine FROM system.databases WHERE name = %L", name);
    const char *engine = json_text(json_array_get(found, 0), "engine");
    *exists = engine != NULL;
    if (!engine || g_str_equal(engine, "Atomic"))
        return found != NULL;
    return fail_as(error, ERROR_INVALID,
                   "database %s has the engine %s, and Weir can write safely only to Atomic; name an Atomic"
                   " database in `destination.table.schema`, or a new one, which Weir creates",
                   name, engine);
}

/* A refused table's database is left just as it was. */
static gboolean make_ledger(ChWriter *writer, gboolean has_database, GError **error)
{
    if (!look(writer, FALSE, error) || !inspect_table(writer, error))
        return FALSE;
    return (has_database || ch_run(writer, error, "CREATE DATABASE IF NOT EXISTS %I ENGINE = Atomic",
                                   writer->target.schema)) &&
           ch_run(writer, error,
                  "CREATE TABLE IF NOT EXISTS %s (table_name String, digest String, record String,"
                  " reason String, last_seen_at " INSTANT_TYPE " DEFAULT now64(6))"
                  " ENGINE = ReplacingMergeTree ORDER BY (table_name, digest) SETTINGS " DURABLE,
                  writer->rejects) &&
           ch_run(
               writer, error,
               "CREATE TABLE IF NOT EXISTS %s (table_name String, key String, value String, revision UInt64)"
               " ENGINE = ReplacingMergeTree(revision) ORDER BY (table_name, key) SETTINGS " DURABLE,
               writer->ledger);
}

/* Sets the writer's fields to those that still have a column, and says whether any has lost it. */
static gboolean find_fields(ChWriter *writer)
{
    g_autoptr(Schema) recorded = schema_from_json(json_object_get(writer->record, "fields"));
    writer->base.stored.fields = writer->fields = schema_new();
    FOR_EACH(const Column, field, recorded->columns)
        if (ch_seen_column(writer, json_text(json_object_get(writer->record, "names"), field->name)))
            schema_put(writer->fields, field);
    return schema_width(writer->fields) < schema_width(recorded);
}

static gboolean claim(ChWriter *writer, GError **error)
{
    const Target *target = &writer->target;
    gboolean lost = find_fields(writer);
    json_t *changes = record_claim(writer->record, target,
                                   lost || was_emptied(writer) ? "lost values" : identity_of(writer),
                                   writer->base.stored.empty);
    json_object_set_new(changes, "identity", json_from_text(identity_of(writer)));
    if (lost)
        json_object_set_new(changes, "fields", schema_to_json(writer->fields));
    if (!identity_of(writer))
        json_object_set_new(changes, "long_numbers", json_null());
    if (!record_is_ours(writer->record, target))
        json_object_update_new(changes, json_pack("{sn sn}", "pending", "filled_from"));
    /* What is known of the versions of another stream's rows goes with those rows. */
    gboolean forgets = !record_is_ours(writer->record, target) && writer->base.stored.empty;
    return store(writer, changes, TRUE, error) &&
           (!forgets || ch_run(writer, error, "TRUNCATE TABLE IF EXISTS %s", writer->sightings));
}

/* What earlier workers of this lane left. */
static gboolean drop_scratch(const ChWriter *writer, GError **error)
{
    g_autofree char *lane = g_strconcat("_", lane_name(writer->target.lane), "_", NULL);
    const json_t *pending = json_object_get(writer->record, "pending");
    g_autofree char *needed =
        ch_scratch_name(writer, "incoming", json_is_object(pending) ? json_int(pending, "fence") : -1);
    const char *name;
    json_t *table;
    json_object_foreach(writer->tables, name, table)
        if (g_str_has_prefix(name, writer->scratch) && strstr(name, lane) && !g_str_equal(name, needed) &&
            !ch_run(writer, error, "DROP TABLE IF EXISTS %I.%I", writer->target.schema, name))
            return FALSE;
    return TRUE;
}

gboolean ch_attach(ChWriter *writer, GError **error)
{
    gboolean has_database;
    if (!inspect_database(writer, &has_database, error))
        return FALSE;
    g_autoptr(GError) failure = NULL;
    if (!catch_up(writer, &failure) && !error_is(failure, ERROR_NOT_FOUND))
        return fail_with(error, &failure);
    if ((failure && (!make_ledger(writer, has_database, error) || !catch_up(writer, error))) ||
        !record_check_claim(writer->record, &writer->target, writer->ch->host, error) ||
        !inspect_table(writer, error) || !claim(writer, error))
        return FALSE;
    /* The checkpoint is certain only once no earlier worker has a shadow to exchange. */
    if (!ch_hold(writer, error) || !drop_scratch(writer, error) || !ch_hold(writer, error))
        return FALSE;
    Stored *stored = &writer->base.stored;
    stored->checkpoint = writer->checkpoint =
        json_incref(record_checkpoint(writer->record, writer->target.lane));
    writer->staged_rows = json_int(writer->record, "staged_rows");
    g_autofree char *stage = g_strconcat(writer->scratch, "stage", NULL);
    stored->can_resume = ch_seen(writer, stage)
                             ? json_int(ch_seen(writer, stage), "rows") >= writer->staged_rows
                             : writer->staged_rows == 0 && !stored->empty;
    return TRUE;
}

gboolean ch_forget(ChWriter *writer, GError **error)
{
    g_autoptr(GError) failure = NULL;
    if (!catch_up(writer, &failure))
        return error_is(failure, ERROR_NOT_FOUND) || fail_with(error, &failure);
    g_autoptr(json_t) changes = record_release(writer->record, &writer->target);
    return json_object_size(changes) == 0 ||
           (ch_run(writer, error, "DROP TABLE IF EXISTS %s", writer->stage) && drop_scratch(writer, error) &&
            ch_store(writer, g_steal_pointer(&changes), error));
}
