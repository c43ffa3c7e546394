#include "cli/runs.h"

#include <stdio.h>
#include <unistd.h>

#include "cli/output.h"
#include "core/printable.h"

enum { SHORTEST_PAUSE = 10000, LONGEST_PAUSE = 500000, OUTAGE_BORNE = 30 * G_USEC_PER_SEC };

static void show_progress(const json_t *open, gsize total)
{
    gint64 rows = 0;
    const char *note = NULL;
    FOR_EACH_JSON(run, open) {
        rows += json_int(run, "rowsRead");
        note = json_text(run, "activity") ? json_text(run, "activity")
               : json_text(run, "error")  ? "retrying"
                                          : note;
    }
    g_autofree char *count = count_text(rows);
    g_autofree char *shown = printable_cut(note, 40);
    fputs("\r\033[K", stderr);
    if (json_array_size(open) > 0)
        fprintf(stderr, "%zu of %zu done, %s rows read so far %s", total - json_array_size(open), total,
                count, shown);
}

json_t *runs_wait(const json_t *ids, json_t *(*look_up)(gpointer context, const json_t *ids, GError **error),
                  gpointer context, GError **error)
{
    g_autoptr(json_t) ended = json_array();
    g_autoptr(json_t) waited_for = json_copy((json_t *)ids);
    gint64 started = g_get_monotonic_time();
    while (json_array_size(waited_for) > 0) {
        /* Short runs are noticed at once, and long ones are not pestered. */
        g_usleep(CLAMP((g_get_monotonic_time() - started) / 50, SHORTEST_PAUSE, LONGEST_PAUSE));
        g_autoptr(json_t) runs = look_up(context, waited_for, error);
        g_autoptr(json_t) open = json_array();
        if (!runs)
            return NULL;
        if (json_array_size(runs) < json_array_size(waited_for))
            return fail_null(error, ERROR_NOT_FOUND, "the flow was torn down while it ran");
        json_array_clear(waited_for);
        FOR_EACH_JSON(run, runs) {
            json_array_append(json_text(run, "completedAt") ? ended : open, run);
            if (!json_text(run, "completedAt"))
                json_array_append(waited_for, json_object_get(run, "id"));
        }
        if (isatty(STDERR_FILENO))
            show_progress(open, json_array_size(ids));
    }
    return g_steal_pointer(&ended);
}

gboolean show_failures(const json_t *result)
{
    FOR_EACH_JSON(failure, json_object_get(result, "failures"))
        say("%s failed: %s", json_text(failure, "slug"), json_text(failure, "error"));
    return json_array_size(json_object_get(result, "failures")) > 0;
}

void show_run_trouble(const json_t *run)
{
    if (json_text(run, "error"))
        say("%s failed: %s", json_text(run, "entity"), json_text(run, "error"));
    if (json_int(run, "rowsRejected"))
        say("%s: the rejected rows and their reasons are in the destination's table _weir_rejects",
            json_text(run, "entity"));
}

int show_runs(const json_t *result)
{
    const json_t *runs = json_object_get(result, "runs");
    say_table(runs,
              "FLOW=slug ENTITY=entity KIND=kind STATUS=status READ=rowsRead"
              " WRITTEN=rowsWritten DELETED=rowsDeleted "
              "REJECTED=rowsRejected MS=durationMs",
              "Nothing to read.");
    gboolean failed = show_failures(result);
    FOR_EACH_JSON(run, runs) {
        failed |= !json_flag(run, "success");
        show_run_trouble(run);
    }
    return failed;
}

static int show_queued(const json_t *result)
{
    gsize count = json_array_size(json_object_get(result, "runIds"));
    if (count == 0)
        say("Nothing to read.");
    else
        say("Queued %zu run%s. Follow with `weir sync status`, or pass --wait.", count,
            count == 1 ? "" : "s");
    return show_failures(result);
}

/* A run outlives a restart of the controller, so the wait for it does too. */
static json_t *ask_controller(gpointer client, const json_t *ids, GError **error)
{
    for (gint64 until = g_get_monotonic_time() + OUTAGE_BORNE;; g_usleep(LONGEST_PAUSE)) {
        g_autoptr(GError) failure = NULL;
        g_autoptr(json_t) result = client_call(client, "list_runs", json_pack("{sO}", "ids", ids), &failure);
        if (result)
            return json_incref(json_object_get(result, "runs"));
        if (!error_is(failure, ERROR_TRANSIENT) || g_get_monotonic_time() > until) {
            fail_with(error, &failure);
            return NULL;
        }
    }
}

json_t *runs_call_and_wait(Client *client, const char *operation, json_t *input, GError **error)
{
    g_autoptr(json_t) result = client_call(client, operation, input, error);
    json_t *runs =
        result ? runs_wait(json_object_get(result, "runIds"), ask_controller, client, error) : NULL;
    if (!runs)
        return NULL;
    json_object_set_new(result, "runs", runs);
    return g_steal_pointer(&result);
}

int runs_command(const Arguments *arguments, const char *operation, json_t *input, GError **error)
{
    if (!flag_is_set(arguments, "wait"))
        return client_command(arguments, operation, input, show_queued, error);
    g_autoptr(json_t) taken = input;
    g_autoptr(Client) client = client_new(arguments, error);
    g_autoptr(json_t) result =
        client ? runs_call_and_wait(client, operation, g_steal_pointer(&taken), error) : NULL;
    return result ? show_result(arguments, result, show_runs) : EXIT_FAILURE;
}
