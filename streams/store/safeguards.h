/* What is added to a database's connection as it is saved. No I/O.
 *
 * An address that leads off this machine and states no TLS mode is stored with full verification written into
 * it. One that release 0.1.0 stored has none, and is left so while it names the same servers, even when its
 * password changes.
 *
 * Whoever is no owner must not borrow the controller's own standing with a server, such as `trust` or a
 * certificate on its disk. So their connections need a password that the server asks for. */
#pragma once

#include "core/setting.h"

/* These take and give a connection as it is sealed: {"connector", "config", "needs_password"}. `settings` may
 * be NULL. */

/* What to store in place of `given`. `before` is what is stored now, or NULL. */
json_t *safeguards_add(const Setting *settings, const json_t *given, const json_t *before,
                       gboolean is_vouched_for, GError **error);
/* Whether its password may travel to a server that is not verified, although its address does not say so. */
gboolean safeguards_lack_tls(const Setting *settings, const json_t *sealed);
/* The config to open it with. */
json_t *safeguards_config(const json_t *sealed);
