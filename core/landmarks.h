/* How Weir recognises what a connection leads to, whatever its name and credentials. No I/O.
 *
 * Landmarks are a JSON object, since state and destinations store them. They hold nothing secret.
 *
 *   "name"       What a message calls it.
 *   "facts"      {name: digest}, such as the connector and the account. A fact that both have must agree. One
 *                that either lacks, as when a key may not ask for its account, says nothing.
 *   "addresses"  Digests of the ways to reach it. One in common is enough.
 *   "server"     Optional. One database in one run of its server: no copy has the same.
 *   "cluster"    Optional. What a database shares with its standbys and its clones.
 *   "standby"    Whether it is a standby.
 *
 * A promoted standby and a clone hold the same bytes, so only the address can tell a failover from a staging
 * copy. A source therefore stays the same while its address does, through failovers and upgrades. At a new
 * address it is the same only if it is the very server that it was. */
#pragma once

#include "core/setting.h"

/* With the facts of those settings that identify. `shows_values` puts them in its name. */
json_t *landmarks_new(const char *driver, const Setting *settings, const json_t *config,
                      gboolean shows_values);
void landmarks_add_fact(json_t *landmarks, const char *name, const char *value, gboolean is_shown);
void landmarks_add_address(json_t *landmarks, const char *address);
/* Adds a URL's hosts and path as an address, and its hosts to the name. `database` may be NULL. */
void landmarks_add_url(json_t *landmarks, const char *url, const char *database);
/* Adds a few words to the name. */
void landmarks_describe(json_t *landmarks, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Whether rows that came from `before` and rows from `now` are of one source. */
gboolean landmarks_same_source(const json_t *before, const json_t *now);
/* The first fact on which they disagree, or NULL. */
const char *landmarks_differing_fact(const json_t *one, const json_t *other);
/* What to remember of a source: `now`, and those facts of the same source's `before` that it lacks. */
json_t *landmarks_renewed(const json_t *before, const json_t *now);
/* Whether a table of one is the table of that name of the other. FALSE if either is NULL. */
gboolean landmarks_same_database(const json_t *one, const json_t *other);
/* Whether they can change only with the connection's settings. */
gboolean landmarks_last(const json_t *landmarks);
