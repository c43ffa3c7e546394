/* The lookout of a PostgreSQL session. It reads pg_locks, which any role may. */
#pragma once

#include "core/pg/connect.h"

/* As pg_connect(), for a session that gives way to others, and whose errors say whose lock it waited for. */
Pg *pg_connect_with_lookout(const PgOptions *options, GError **error);
