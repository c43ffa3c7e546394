/* The lookout of a read of MySQL or MariaDB.
 *
 * A user who may only SELECT sees neither other users' sessions nor the server's locks. But readers queue
 * behind whoever waits for a table. So the lookout reads no rows of the same tables, and if it has to wait,
 * someone is waiting for the read. */
#pragma once

#include "connectors/connector.h"
#include "connectors/mysql/session.h"

/* For a read that `db` is about to begin. `url` and `database` are those that it was opened with, and outlive
 * the lookout. */
Lookout *maria_lookout_new(const Maria *db, const char *url, const char *database, const ReadRequest *request,
                           GError **error);
