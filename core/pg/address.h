/* PostgreSQL's addresses: URLs and key=value strings. */
#pragma once

#include "core/address.h"

extern const AddressRule PG_ADDRESS_RULE;

/* The file of the system's authorities if the address has `sslrootcert=system`, which libpq knows only from
 * version 16. Otherwise NULL. */
const char *pg_address_system_roots(const char *url);
