/* Money is stored as a count of smallest units, and `lc_monetary` says of which currency. That is for the
 * server and the database to say. A setting on Weir's own role, or in its address, must not count. */
#pragma once

#include "core/pg/client.h"
#include "core/schema/catalog.h"

/* Gives a new session the database's own setting. Sets *hidden, if that is given, when the database has none
 * and the session's own setting keeps the server's from being seen. */
gboolean currency_adopt(Pg *pg, gboolean *hidden, GError **error);
/* For such a session: fails if the entity holds money. */
gboolean currency_check_unneeded(const Entity *entity, GError **error);
