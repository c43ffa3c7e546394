/* Recognising a PostgreSQL database, as a source and as a destination. */
#pragma once

#include "core/landmarks.h"
#include "core/pg/client.h"

/* The session must be outside any transaction. */
gboolean pg_add_landmarks(Pg *pg, json_t *landmarks, GError **error);
