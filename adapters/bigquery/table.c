/* Makes the table and its companions, and grows it to fit: columns are added and widened, never dropped. */
#include "adapters/bigquery/writer.h"
#include "core/digest.h"
#include "core/strv.h"

#define VIEW_MARK "The newest version of each row, kept by Weir."

static gboolean name_is_taken(json_t *names, const char *name)
{
    const char *field;
    json_t *taken;
    json_object_foreach(names, field, taken)
        if (g_ascii_strcasecmp(json_string_value(taken), name) == 0)
            return TRUE;
    return FALSE;
}

/* Names have only letters, digits and _, collide whatever their case, and may not start as BigQuery's own do.
 */
static char *column_name(json_t *names, const char *field)
{
    g_autofree char *plain = g_strcanon(g_strdup(field), G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS, '_');
    gboolean barred = g_regex_match_simple("^($|\\d|_(weir_|TABLE_|FILE_|PARTITION|ROW_TIMESTAMP|_ROOT__"
                                           "|COLIDENTIFIER|CHANGE_(SEQUENCE_NUMBER|TYPE|TIMESTAMP)))",
                                           plain, G_REGEX_CASELESS, 0);
    g_autofree char *allowed = g_strconcat(barred ? "f_" : "", plain, NULL);
    g_autofree char *name = name_fit(allowed, LONGEST_NAME);
    return name_is_taken(names, name) ? name_distinct(allowed, field, LONGEST_NAME) : g_steal_pointer(&name);
}

static void grow_record(BqWriter *writer)
{
    BqRecord *record = &writer->record;
    json_t *names = json_object(), *types = json_object();
    json_object_update(names, record->base.names);
    json_object_update(types, record->types);
    FOR_EACH(const Column, column, writer->schema->columns) {
        if (!json_text(names, column->name))
            json_object_set_new(names, column->name,
                                json_string(KEEP(writer, column_name(names, column->name))));
        const char *name = json_text(names, column->name);
        json_object_set_new(types, name, json_string(type_name(bq_widen(json_text(types, name), column))));
    }
    g_autoptr(Schema) metadata = plan_metadata(writer->plan);
    FOR_EACH(const Column, column, metadata->columns)
        json_object_set_new(types, column->name, json_string(type_name(column->type)));
    member_set_json(&record->base.names, names);
    member_set_json(&record->types, types);
    record_grow(&record->base, writer->schema, &(NameRules){LONGEST_NAME, NULL});
}

static gboolean add_columns(BqWriter *writer, GError **error)
{
    gboolean exists = !json_is_null(writer->resource);
    if (!exists && !writer->target->may_create)
        return fail_missing_table(writer->target, error);
    grow_record(writer);
    g_autoptr(json_t) expected = bq_expected_types(writer->record.types);
    g_autoptr(GString) missing = g_string_new(NULL);
    const char *name;
    json_t *type;
    json_object_foreach(expected, name, type)
        if (!json_object_get(writer->live, name))
            g_string_append_printf(list_next(missing), "%s%s %s", exists ? "ADD COLUMN IF NOT EXISTS " : "",
                                   QUOTED(writer, name), json_string_value(type));
    if (missing->len == 0)
        return bq_commit(writer, NULL, error);
    if (exists)
        bq_add(writer, "ALTER TABLE %s %s", writer->table, missing->str);
    else
        bq_add(writer, "CREATE TABLE %s (%s)%s", writer->table, missing->str,
               bq_layout_clauses(writer, expected));
    return bq_alter(writer, error);
}

/* A column's number is its key in a line, and never changes. */
static gboolean describe_table(BqWriter *writer, GError **error)
{
    SqlTable *table = &writer->sql;
    sql_table_set_fields(table, writer->schema);
    FOR_EACH(SqlColumn, column, table->columns) {
        const char *name = record_column(&writer->record.base, column->field);
        column->name = bq_quote(name);
        column->type = g_strdup(json_text(writer->live, name));
        column->number = schema_index(writer->record.base.fields, column->field);
        if (!column->type)
            return fail_as(error, ERROR_TRANSIENT, "column %s was dropped while it was being written", name);
    }
    table->stored = bq_stored(writer);
    table->has_deleted_at = json_object_get(writer->live, COLUMN_DELETED_AT) != NULL;
    const char *name;
    json_t *type;
    json_object_foreach(writer->live, name, type)
        if (!g_str_has_prefix(name, RESERVED_PREFIX) && !sql_has_column(table, QUOTED(writer, name)))
            texts_keep(table->others, bq_quote(name));
    return TRUE;
}

static const char *free_view_name(const BqWriter *writer, GError **error)
{
    const char *plain = TEXT(writer, "%s_latest", writer->target->table);
    const char *names[] = {plain, KEEP(writer, name_distinct(plain, writer->table, LONGEST_NAME))};
    for (guint i = 0; i < G_N_ELEMENTS(names); i++) {
        g_autoptr(json_t) found = bq_table(writer->bq, names[i], "", error);
        if (!found)
            return NULL;
        if (json_is_null(found) || g_strcmp0(json_text(found, "description"), VIEW_MARK) == 0)
            return KEEP(writer, bq_table_sql(writer->bq, names[i]));
    }
    return fail_null(error, ERROR_INVALID, "the name %s is taken; rename what has it", plain);
}

gboolean bq_fit_view(BqWriter *writer, GError **error)
{
    gboolean wanted = plan_numbers_versions(writer->plan);
    const char *query = wanted ? sql_latest(&writer->sql) : NULL, *hash = NULL;
    if (wanted) {
        const char *types = KEEP(writer, json_to_text(writer->live));
        hash = KEEP(writer, digest_hex(TEXT(writer, "%s %s %s", query, bq_identity(writer), types), 16));
    }
    if (g_strcmp0(hash, writer->record.view) == 0)
        return TRUE;
    const char *view = free_view_name(writer, error);
    if (!view)
        return FALSE;
    const char *sql =
        wanted ? TEXT(writer, "CREATE OR REPLACE VIEW %s OPTIONS (description = '" VIEW_MARK "') AS %s", view,
                      query)
               : TEXT(writer, "DROP VIEW IF EXISTS %s", view);
    g_autoptr(json_t) done = bq_query(writer->bq, NULL, sql, NULL, error);
    member_set_text(&writer->record.view, hash);
    return done != NULL;
}

gboolean bq_fit(BqWriter *writer, GError **error)
{
    return bq_check_held(writer, error) && add_columns(writer, error) && bq_repair_drift(writer, error) &&
           bq_fit_layout(writer, error) && bq_fit_filter(writer, error) && describe_table(writer, error) &&
           (writer->plan->rebuilds || bq_fit_view(writer, error));
}
