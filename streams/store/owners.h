/* Who this controller is to the tables and slots that it uses. */
#pragma once

#include "streams/store/store.h"

/* Sets store->installation and store->copy. Call it on each new session that would end with the server,
 * before any job is taken. */
gboolean store_learn_copy(Store *store, Pg *pg, GError **error);
