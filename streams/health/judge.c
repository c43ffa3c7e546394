#include "streams/health/judge.h"

#include <string.h>

#include "core/instant.h"

static Health health_of(const Finding *finding)
{
    return reason_row(finding->kind)->health;
}

/* Patience is for telling a hiccup from an outage, so a stream that is failing gets none for a failure. For
 * example, a read has been silent for 60 s, and its connection then times out. The failure is new, but the
 * stream must not look well for the 20 s that it would take to count. */
static gboolean counts(const Dossier *dossier, const Finding *finding)
{
    gboolean is_failing = g_strcmp0(dossier->announced, health_name(HEALTH_FAILING)) == 0;
    if (finding->patience == 0 || (is_failing && !finding->is_wait))
        return TRUE;
    gint64 patience = MAX(finding->patience, (gint64)reason_row(finding->kind)->patience);
    return patience == 0 || dossier->now - finding->since >= patience * G_USEC_PER_SEC;
}

static int compare_numbers(gint64 one, gint64 other)
{
    return (one > other) - (one < other);
}

/* The worst come first, and then those of the whole stream. Findings of one trouble end up side by side, the
 * latest first. */
static int compare_findings(gconstpointer first, gconstpointer second)
{
    const Finding *one = first, *other = second;
    int order = compare_numbers(health_of(other), health_of(one));
    order = order ? order : g_strcmp0(one->entity, other->entity);
    order = order ? order : strcmp(one->topic, other->topic);
    return order ? order : compare_numbers(other->since, one->since);
}

static gboolean is_same_trouble(const Finding *one, const Finding *other)
{
    return health_of(one) == health_of(other) && g_strcmp0(one->entity, other->entity) == 0 &&
           g_str_equal(one->topic, other->topic);
}

/* Weir's own messages give their next step after a semicolon or a full stop. A server's give none. A changed
 * schema's is a list. */
static gboolean gives_next_step(const Finding *finding)
{
    return finding->kind != REASON_SCHEMA_CHANGED &&
           (strstr(finding->message, "; ") || strstr(finding->message, ". ") ||
            strstr(finding->message, "`weir "));
}

static json_t *reason_of(const Finding *finding, gint64 since)
{
    const ReasonRow *row = reason_row(finding->kind);
    g_autofree char *time = instant_format(since);
    g_autofree char *message = gives_next_step(finding)
                                   ? g_strdup(finding->message)
                                   : g_strjoin("; ", finding->message, row->next_step, NULL);
    return json_pack("{ss ss ss? ss? so}", "kind", row->name, "health", health_name(row->health), "entity",
                     finding->entity, "since", time, "message", json_from_text(message));
}

/* A read and a follower often fail for one cause. An entity's reasons are the last in the array. */
static gboolean is_told(const json_t *reasons, const Finding *finding)
{
    for (gsize i = json_array_size(reasons); i-- > 0;) {
        const json_t *reason = json_array_get(reasons, i);
        if (g_strcmp0(json_text(reason, "entity"), finding->entity) != 0)
            break;
        if (g_str_equal(json_text(reason, "kind"), reason_name(finding->kind)))
            return TRUE;
    }
    return FALSE;
}

json_t *health_judge(const Dossier *dossier)
{
    g_autoptr(GArray) counted = g_array_new(FALSE, FALSE, sizeof(Finding));
    for (guint i = 0; i < dossier->findings->len; i++)
        if (counts(dossier, &g_array_index(dossier->findings, Finding, i)))
            g_array_append_val(counted, g_array_index(dossier->findings, Finding, i));
    g_array_sort(counted, compare_findings);

    /* A trouble is one reason, told in its latest words and dated from its start. */
    json_t *reasons = json_array();
    const Finding *all = (const Finding *)counted->data;
    for (guint latest = 0, next = 0; latest < counted->len; latest = next) {
        while (next < counted->len && is_same_trouble(&all[latest], &all[next]))
            next++;
        if (!is_told(reasons, &all[latest]))
            json_array_append_new(reasons, reason_of(&all[latest], all[next - 1].since));
    }
    Health worst = counted->len > 0 ? health_of(&all[0]) : HEALTH_OK;
    return json_pack("{ss so}", "health", health_name(dossier->paused ? HEALTH_PAUSED : worst), "reasons",
                     reasons);
}
