/* A connection's `url`, taken apart. */
#pragma once

#include "core/address.h"

typedef enum { TLS_DISABLED, TLS_PREFERRED, TLS_REQUIRED, TLS_VERIFY_CA, TLS_VERIFY_IDENTITY } TlsMode;

/* Only `database` and the three paths may be NULL. */
typedef struct {
    char *host, *user, *password, *database;
    guint port;
    TlsMode tls;
    gboolean states_tls; /* by ssl-mode or ssl-ca */
    char *ca_path, *certificate_path, *key_path;
} MariaAddress;

extern const AddressRule MARIA_ADDRESS_RULE;

/* Errors quote no part of the URL: in a malformed one, any part may be a piece of the password. */
MariaAddress *maria_address_parse(const char *url, GError **error);
void maria_address_free(MariaAddress *address);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(MariaAddress, maria_address_free)
