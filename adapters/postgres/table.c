/* Makes the table, and grows it to fit: columns are added and widened, never dropped or narrowed. */
#include "adapters/metadata.h"
#include "adapters/postgres/writer.h"
#include "core/pg/types.h"
#include "core/strv.h"

static const char *const RESERVED_COLUMNS[] = {"ctid",
                                               "xmin",
                                               "xmax",
                                               "cmin",
                                               "cmax",
                                               "tableoid",
                                               "_weir_earliest",
                                               "_weir_latest",
                                               "_weir_deleted",
                                               "_weir_doubted",
                                               "_weir_absent",
                                               "_weir_stale",
                                               NULL};

static void slot_free(gpointer data)
{
    Slot *slot = data;
    g_free(slot->name);
    g_free(slot->wire_type);
    g_free(slot->stored_type);
    g_free(slot);
}

/* {column: type}; JSON null when there is no such relation. */
static json_t *read_columns(const PgWriter *writer, const char *relation, GError **error)
{
    return pg_query_json(writer->pg,
                         "SELECT json_object_agg(attname, format_type(atttypid, atttypmod)) FROM pg_attribute"
                         " WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped",
                         PG_ARGS(relation), error);
}

static const char *column_name(const PgWriter *writer, guint index)
{
    return json_text(writer->names, schema_column(writer->schema, index)->name);
}

static void make_slots(PgWriter *writer, const json_t *existing)
{
    g_clear_pointer(&writer->slots, g_ptr_array_unref);
    writer->slots = g_ptr_array_new_with_free_func(slot_free);
    FOR_EACH(const Column, column, writer->schema->columns) {
        const char *name = column_name(writer, column_index), *stored = json_text(existing, name);
        Slot *slot = g_new0(Slot, 1);
        slot->name = sql_format("%I", name);
        slot->wire_type = g_strdup(pg_type_of(column));
        slot->stored_type = stored ? pg_type_widen(stored, slot->wire_type) : g_strdup(slot->wire_type);
        g_ptr_array_add(writer->slots, slot);
    }
}

static void append_metadata(const PgWriter *writer, const json_t *existing, const char *before, GString *sql)
{
    g_autoptr(Schema) columns = metadata_columns(writer->mode);
    FOR_EACH(const Column, column, columns->columns)
        if (!json_object_get(existing, column->name))
            sql_append(sql, "%s%s %s%s", before, column->name, pg_type_of(column),
                       column->nullable               ? ""
                       : column->type == TYPE_INSTANT ? " DEFAULT now()"
                                                      : " DEFAULT 1");
}

/* ", a integer, b text" */
static GString *definitions(const PgWriter *writer, gboolean wire_types, gboolean key_not_null)
{
    GString *sql = g_string_new(NULL);
    FOR_EACH(const Slot, slot, writer->slots) {
        gboolean in_key = strv_has(writer->mode->key, schema_column(writer->schema, slot_index)->name);
        sql_append(sql, ", %s %s%s", slot->name, wire_types ? slot->wire_type : slot->stored_type,
                   key_not_null && in_key ? " NOT NULL" : "");
    }
    return sql;
}

static gboolean create_table(const PgWriter *writer, GError **error)
{
    if (!writer->target.may_create)
        return fail_missing_table(&writer->target, error);
    g_autoptr(GString) columns = definitions(writer, FALSE, mode_is_keyed(writer->mode));
    append_metadata(writer, NULL, ", ", columns);
    return writer_run(writer, NULL, error, "CREATE TABLE %s (%s)", writer->table, columns->str + 1);
}

/* Appends ", ADD …" and ", ALTER …" actions. Returns whether any changes a type. */
static gboolean append_growth(const PgWriter *writer, const json_t *existing, GString *actions)
{
    gboolean widens = FALSE;
    FOR_EACH(const Slot, slot, writer->slots) {
        const char *type = json_text(existing, column_name(writer, slot_index));
        if (!type) {
            sql_append(actions, ", ADD %s %s", slot->name, slot->stored_type);
        } else if (!g_str_equal(type, slot->stored_type)) {
            /* Through text, since a direct cast rounds floats. But a mere change of length needs no rewrite,
             * and money's text is no number. */
            gboolean resized = strncmp(type, slot->stored_type, strcspn(type, "(")) == 0;
            gboolean direct = resized || (g_str_has_prefix(type, "money") &&
                                          g_str_has_prefix(slot->stored_type, "numeric"));
            sql_append(actions, ", ALTER %s TYPE %s USING %s%s::%s", slot->name, slot->stored_type,
                       slot->name, direct ? "" : "::text", slot->stored_type);
            widens = TRUE;
        }
    }
    return widens;
}

static gboolean explain_blocked(const PgWriter *writer, GError **error)
{
    const char *state = pg_error_state(writer->pg);
    if (!g_str_equal(state, "0A000") && !g_str_equal(state, "2BP01"))
        return FALSE;
    g_clear_error(error);
    return fail_as(error, ERROR_INVALID,
                   "a column of %s.%s needs a wider type, but a view is in the way (%s);"
                   " drop that view, run the flow, and create it again",
                   writer->target.schema, writer->target.table, pg_error_details(writer->pg));
}

static gboolean grow_table(const PgWriter *writer, const json_t *existing, gboolean *changed, GError **error)
{
    g_autoptr(GString) actions = g_string_new(NULL);
    g_autoptr(GString) grants = g_string_new(NULL);
    gboolean widens = append_growth(writer, existing, actions);
    append_metadata(writer, existing, ", ADD ", actions);
    *changed = actions->len > 0;
    if (!*changed)
        return TRUE;
    if ((widens && !latest_drop(writer, grants, error)) ||
        !writer_run(writer, NULL, error, "ALTER TABLE %s %s", writer->table, actions->str + 1))
        return explain_blocked(writer, error);
    return grants->len == 0 || writer->mode->kind != TABLE_VERSIONS || !writer->mode->key ||
           (latest_refresh(writer, error) && pg_script(writer->pg, grants->str, error));
}

static gboolean grow_stage(const PgWriter *writer, GError **error)
{
    g_autoptr(json_t) existing = read_columns(writer, writer->stage, error);
    g_autoptr(GString) actions = g_string_new(NULL);
    if (json_is_object(existing))
        append_growth(writer, existing, actions);
    return existing && (actions->len == 0 || writer_run(writer, NULL, error, "ALTER TABLE %s %s",
                                                        writer->stage, actions->str + 1));
}

gboolean table_fit(PgWriter *writer, Schema *schema, GError **error)
{
    g_autoptr(json_t) existing = read_columns(writer, writer->table, error);
    if (!existing)
        return FALSE;
    g_clear_pointer(&writer->schema, schema_unref);
    writer->schema = schema_ref(schema);
    writer->has_incoming = FALSE;
    writer->has_deleted_at = mode_marks_deletes(writer->mode) || json_object_get(existing, COLUMN_DELETED_AT);
    if (!ledger_store(writer,
                      record_growth(writer->record, schema, &(NameRules){LONGEST_NAME, RESERVED_COLUMNS}),
                      error))
        return FALSE;
    make_slots(writer, existing);
    gboolean changed = TRUE;
    if (!(json_is_null(existing) ? create_table(writer, error)
                                 : grow_table(writer, existing, &changed, error)) ||
        (writer->load->staged && !grow_stage(writer, error)))
        return FALSE;
    /* The other lane learns of any change to the columns by this. */
    json_int_t shape = json_int(writer->record, "shape") + 1;
    return !changed || ledger_store(writer, json_pack("{sI}", "shape", shape), error);
}

/* With the table's own checks on the stage, a row that breaks one is rejected alone, not at the very end. */
static gboolean copy_checks(const PgWriter *writer, GError **error)
{
    g_autoptr(PGresult) checks = writer_query(
        writer, error,
        "WITH staged AS (SELECT attnum, attname, attnotnull FROM pg_attribute"
        " WHERE attrelid = %L::regclass AND attnum > 0"
        "  AND attname IN (SELECT attname FROM pg_attribute WHERE attrelid = %L::regclass))"
        "SELECT string_agg(action, ', ') FROM ("
        " SELECT format('ADD CONSTRAINT %%I %%s', conname, pg_get_constraintdef(oid)) FROM pg_constraint"
        "  WHERE conrelid = %L::regclass AND contype = 'c' AND conkey <@ ARRAY(SELECT attnum FROM staged)"
        " UNION ALL SELECT format('ALTER %%I SET NOT NULL', attname)"
        " FROM staged WHERE attnotnull) actions (action)",
        writer->table, writer->stage, writer->table);
    return checks && (!pg_text(checks, 0, 0) || writer_run(writer, NULL, error, "ALTER TABLE %s %s",
                                                           writer->stage, pg_text(checks, 0, 0)));
}

static GString *waiting_definitions(const PgWriter *writer, gboolean wire_types)
{
    GString *columns = definitions(writer, wire_types, FALSE);
    return writer->mode->versioned ? g_string_append(columns, ", " VERSION_COLUMN_TYPES) : columns;
}

gboolean table_make_stage(PgWriter *writer, GError **error)
{
    g_autoptr(GString) columns = waiting_definitions(writer, FALSE);
    return writer_run(writer, NULL, error, "CREATE UNLOGGED TABLE %s (%s) WITH (autovacuum_enabled = off)",
                      writer->stage, columns->str + 1) &&
           (writer->load->rebuild || copy_checks(writer, error));
}

gboolean table_drop_stage(PgWriter *writer, GError **error)
{
    writer->has_seen = FALSE;
    return writer_run(writer, NULL, error, "DROP TABLE IF EXISTS %s, %s", writer->stage, writer->seen);
}

gboolean table_make_incoming(PgWriter *writer, GError **error)
{
    if (writer->has_incoming)
        return TRUE;
    g_autoptr(GString) columns = waiting_definitions(writer, TRUE);
    writer->has_incoming = TRUE;
    writer->incoming_rows = 0;
    return writer_run(writer, NULL, error, "DROP TABLE IF EXISTS %s; CREATE TEMPORARY TABLE %s (%s)",
                      writer->incoming, writer->incoming, columns->str + 1);
}
