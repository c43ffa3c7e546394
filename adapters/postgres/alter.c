/* Statements whose locks make the table's other users wait.
 *
 * Those users also queue behind a lock that is only asked for. If an ALTER TABLE waited for one report that
 * runs for an hour, every other reader would wait as long. So it waits for a second, and the job is tried
 * again. */
#include "adapters/postgres/writer.h"

#define BRIEFLY "SET LOCAL lock_timeout = '1s'; %s; SET LOCAL lock_timeout = " PG_LOCK_TIMEOUT

gboolean alter_briefly(const PgWriter *writer, const char *statements, GError **error)
{
    return pg_runf(writer->pg, NULL, error, BRIEFLY, statements);
}

/* Autovacuum gives way only to one who has waited for `deadlock_timeout`, which is a second. So it is waited
 * for first and for longer, with a lock that no reader or writer queues behind. */
gboolean alter_table(const PgWriter *writer, const char *statements, GError **error)
{
    return pg_runf(writer->pg, NULL, error, "LOCK ONLY %s IN SHARE UPDATE EXCLUSIVE MODE;" BRIEFLY,
                   writer->sql.name, statements);
}
