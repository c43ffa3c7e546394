/* The landmarks of what a connection leads to. State keeps the latest, for plans and to spare requests. */
#pragma once

#include "core/landmarks.h"
#include "streams/run/links.h"

/* Those of the open source, or destination. Borrowed until it is closed. */
const json_t *recognise_source(Links *links, GError **error);
const json_t *recognise_destination(Links *links, GError **error);
/* For a plan: sees to it that state has those of a connection that can be a destination. */
gboolean recognise_database(Links *links, const char *connection_id, const char *database, GError **error);
