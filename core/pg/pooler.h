/* Tells a pooler in session mode from one that lends a server's session to other clients between
 * transactions. Through the second kind, Weir's settings would stay on the application's sessions, and its
 * locks, temporary tables and prepared statements would be lost. */
#pragma once

#include "core/pg/client.h"

/* `own` and `other` are new connections to one address. Leaves nothing behind on any session. Afterwards
 * `other` is good only for closing. */
gboolean pooler_check_keeps_sessions(Pg *own, Pg *other, GError **error);
