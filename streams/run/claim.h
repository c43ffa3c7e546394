/* A transfer's claim on its table: what must be so before it attaches, and who it says that it is.
 * adapters/owner.h has the rule by which the table answers. */
#pragma once

#include "adapters/target.h"
#include "streams/run/links.h"
#include "streams/store/streams.h"

/* Who this controller is. It takes over nothing, and names no source. */
Applicant applicant_of(const Store *store, const Stream *stream);
/* Fails for a connection that is marked `read_only`. */
gboolean claim_check_writable(Store *store, const char *connection_id, GError **error);
/* With both links open. Refuses a table that the flow itself reads, and fills in target->applicant. */
gboolean claim_prepare(Links *links, const LiveStream *live, const Mapping *mapping, const Entity *entity,
                       Target *target, GError **error);
/* Once the table has taken the claim: uses up the entity's takeover, if it had one. */
gboolean claim_settle(Store *store, const LiveStream *live, const Target *target, GError **error);
