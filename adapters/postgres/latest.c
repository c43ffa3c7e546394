/* <table>_latest: the newest version of each row of a keyed append table. */
#include "adapters/postgres/writer.h"
#include "core/digest.h"

/* The view's comment: it tells Weir's view from a user's, and whether it is up to date. */
#define COMMENT "The newest version of each row, kept by Weir. "

/* Gives its qualified name. Sets *comment, or leaves it NULL if there is no such view yet. */
static const char *find_view(const PgWriter *writer, const char **comment, GError **error)
{
    for (int taken = 0; taken < 2; taken++) {
        g_autofree char *name =
            name_for_latest(writer->target->table, taken ? writer->sql.name : NULL, LONGEST_NAME);
        const char *qualified = TEXT(writer, "%I.%I", writer->target->schema, name);
        g_autoptr(PGresult) found = pg_queryf(
            writer->pg, error,
            "SELECT coalesce(obj_description(oid, 'pg_class'), '') FROM pg_class WHERE oid = to_regclass(%L)",
            qualified);
        if (!found)
            return NULL;
        *comment = PQntuples(found) ? TEXT(writer, "%s", pg_text(found, 0, 0)) : NULL;
        if (!*comment || g_str_has_prefix(*comment, COMMENT))
            return qualified;
    }
    return fail_null(error, ERROR_INVALID, "the name %s_latest is taken; rename what has it",
                     writer->target->table);
}

gboolean latest_refresh(const PgWriter *writer, GError **error)
{
    if (!plan_numbers_versions(writer->plan))
        return TRUE;
    g_autoptr(PGresult) table =
        pg_queryf(writer->pg, error, "SELECT oid || ' ' || relnatts FROM pg_class WHERE oid = %L::regclass",
                  writer->sql.name);
    const char *comment, *view = table ? find_view(writer, &comment, error) : NULL,
                         *query = sql_latest(&writer->sql);
    if (!view)
        return FALSE;
    g_autofree char *hash = digest_hex(TEXT(writer, "%s %s", query, pg_text(table, 0, 0)), 8);
    const char *wanted = TEXT(writer, COMMENT "%s", hash);
    return g_strcmp0(comment, wanted) == 0 ||
           alter_briefly(writer,
                         TEXT(writer, "CREATE OR REPLACE VIEW %s AS %s; COMMENT ON VIEW %s IS %L", view,
                              query, view, wanted),
                         error);
}

gboolean latest_drop(const PgWriter *writer, GString *grants, GError **error)
{
    const char *comment, *view = find_view(writer, &comment, error);
    if (!view || !comment)
        return view != NULL;
    g_autoptr(PGresult) rights =
        pg_queryf(writer->pg, error,
                  "SELECT string_agg(format('GRANT %%s ON %%s TO %%s', privilege_type, oid::regclass,"
                  " CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END), '; ')"
                  " FROM pg_class, aclexplode(relacl) WHERE oid = %L::regclass",
                  view);
    if (rights)
        g_string_append(grants, PQgetvalue(rights, 0, 0));
    return rights && alter_briefly(writer, TEXT(writer, "DROP VIEW %s", view), error);
}
