/* Waiting for runs, and showing how they went. */
#pragma once

#include "cli/client.h"

#define WAIT_FLAG FLAG("wait", NULL, "Show progress until it ends, and exit 1 if it fails")

/* Calls `look_up` until all of these runs have ended, showing progress on a terminal. Returns the runs. */
json_t *runs_wait(const json_t *ids, json_t *(*look_up)(gpointer context, const json_t *ids, GError **error),
                  gpointer context, GError **error);
/* Calls an operation that returns "runIds", and adds the ended runs to its result as "runs". Takes `input`.
 */
json_t *runs_call_and_wait(Client *client, const char *operation, json_t *input, GError **error);
/* Its error and its rejected rows, if it has any. */
void show_run_trouble(const json_t *run);
/* {"runs", "failures"} */
int show_runs(const json_t *result);
/* A client command whose operation returns "runIds", and that takes --wait. Takes `input`. */
int runs_command(const Arguments *arguments, const char *operation, json_t *input, GError **error);
/* Prints what could not be queued, and returns whether there was any. */
gboolean show_failures(const json_t *result);
