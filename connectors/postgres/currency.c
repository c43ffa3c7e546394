#include "connectors/postgres/currency.h"

#include "core/error.h"

/* Gives a row only if the session has a setting of its own. A `setdatabase` of 0 is ALTER ROLE ALL. */
static const char ADOPT[] =
    "SELECT (SELECT set_config('lc_monetary', value, false) FROM (SELECT split_part(item, '=', 2) AS value"
    "  FROM pg_db_role_setting, unnest(setconfig) item WHERE setrole = 0 AND starts_with(item, 'lc_monetary=')"
    "   AND setdatabase IN (0, (SELECT oid FROM pg_database WHERE datname = current_database()))"
    "  ORDER BY setdatabase DESC LIMIT 1) shared)"
    " FROM pg_settings WHERE name = 'lc_monetary' AND source IN ('user', 'database user', 'client')";

gboolean currency_adopt(Pg *pg, gboolean *hidden, GError **error)
{
    g_autoptr(PGresult) adopted = pg_script_query(pg, ADOPT, error);
    if (hidden)
        *hidden = PQntuples(adopted) > 0 && !pg_text(adopted, 0, 0);
    return adopted != NULL;
}

gboolean currency_check_unneeded(const Entity *entity, GError **error)
{
    FOR_EACH(const Column, column, entity->columns->columns)
        if (json_text(json_object_get(entity->type_notes, column->name), "money scale"))
            return fail_as(
                error, ERROR_INVALID,
                "the column `%s` holds money, and an `lc_monetary` on the connection's role or in its"
                " url hides the server's currency; remove that setting, or name the currency with"
                " ALTER DATABASE … SET lc_monetary",
                column->name);
    return TRUE;
}
