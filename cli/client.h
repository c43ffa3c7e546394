/* Calls the operations of a running controller. */
#pragma once

#include "cli/command.h"
#include "core/http/client.h"

typedef struct Client Client;

Client *client_new(const Arguments *arguments, GError **error);
/* Uses the owner's token only to work out the agent's. */
Client *client_new_for_agent(const Arguments *arguments, GError **error);
void client_free(Client *client);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Client, client_free)

/* Takes `input`. */
json_t *client_call(Client *client, const char *name, json_t *input, GError **error);

/* {key: the items of every page}. Takes `input`. */
json_t *client_list(Client *client, const char *name, const char *key, json_t *input, GError **error);
/* For what is no operation. `headers` may be NULL. */
HttpReply *client_send(Client *client, const char *method, const char *path, GStrv headers, const char *body,
                       GError **error);

typedef int (*Show)(const json_t *result);
/* A whole client command: one call, then `show`, whose output --json replaces with the result itself. Returns
 * the status that `show` gave. Takes `input`. */
int client_command(const Arguments *arguments, const char *operation, json_t *input, Show show,
                   GError **error);
/* The same for all pages of a list. */
int list_command(const Arguments *arguments, const char *name, const char *key, json_t *input, Show show,
                 GError **error);
/* The second half of those. */
int show_result(const Arguments *arguments, const json_t *result, Show show);
