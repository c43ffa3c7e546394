/* Keeps credentials out of messages. Weir's own words never hold one, so one can only get in when Weir quotes
 * a party that it was sent to. A secret is therefore looked for in that party's words, and nowhere else.
 *
 * Looking everywhere would do harm, since a person may type any word as a secret. With the password
 * `postgres`, every message about a `postgres` connection would say [redacted], and so give the password
 * away. For the same reason a database's password is looked for nowhere: no server repeats it.
 *
 * Only tokens that a provider has issued, which are never words, are taken out of all text. */
#pragma once

#include "core/json.h"

/* Twice as long as Weir uses an access token. */
#define TOKEN_KEPT_FOR (2 * G_TIME_SPAN_DAY)

/* Shorter strings turn up in ordinary words, and replacing them would both garble and reveal. */
enum { SHORTEST_SECRET = 8 };

/* The secrets that one party has been sent. It belongs to one thread at a time. */
typedef struct Redactor Redactor;

/* It ignores secrets of fewer than `shortest` bytes. */
Redactor *redactor_new(gsize shortest);
void redactor_free(Redactor *redactor);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Redactor, redactor_free)
/* Adds a secret in its plain and its URL spelling, and its password if it is a URL. `secret` may be NULL. */
void redactor_add(Redactor *redactor, const char *secret);
/* Adds every string and number that is in `secrets`, at any depth. */
void redactor_add_json(Redactor *redactor, const json_t *secrets);

/* A copy of the party's words without those secrets, nor what redact() takes out. `redactor` may be NULL. */
char *redact_words(const Redactor *redactor, const char *words);
/* The same, then made printable and cut to `most` characters. Cutting first could leave half a secret. */
char *redact_cut(const Redactor *redactor, const char *words, glong most);

/* For a token that a provider issued. It is forgotten `kept_for` after the last such call. */
void redact_register_token(const char *token, GTimeSpan kept_for);
/* For any text that leaves the process: a copy without issued tokens, and without passwords in URLs. */
char *redact(const char *text);
