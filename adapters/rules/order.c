#include "adapters/rules/order.h"

#include "core/texts.h"

static void widen(Span *span, gint64 earliest, gint64 latest)
{
    span->earliest = span->known ? MAX(span->earliest, earliest) : earliest;
    span->latest = span->known ? MAX(span->latest, latest) : latest;
    span->known = TRUE;
}

Verdict order_judge(const Judging *judging, const RowVersion *row, Presence presence, gboolean agrees,
                    Span *span)
{
    gboolean newer = !span->known || row->earliest > span->latest;
    /* A fetch that overlaps the stored span came too soon. Were it to lengthen that span, so would the next.
     */
    if (!newer && (judging->settles_doubts || row->latest < span->earliest))
        return VERDICT_OLDER;
    gboolean swept = judging->swept_until && row->latest < judging->swept_until &&
                     presence != PRESENCE_LIVE && !row->deleted;
    if (swept && !judging->fetches_doubts)
        return VERDICT_OLDER;
    gboolean disputed = judging->fetches_doubts && !newer && !agrees;
    gboolean predates_load = judging->first_load_from && row->latest < judging->first_load_from;
    gboolean unexpected =
        swept || (predates_load && !span->known && presence == PRESENCE_NONE && !row->deleted);
    span->doubted =
        judging->fetches_doubts && (row->doubted || disputed || unexpected || (!newer && span->doubted));
    widen(span, disputed ? span->earliest : row->earliest, row->latest);
    return disputed ? VERDICT_DISPUTED : VERDICT_CURRENT;
}

void order_note_absence(Span *span, gint64 instant)
{
    widen(span, instant, instant);
}

#define TEXT(...) texts_keep(texts, g_strdup_printf(__VA_ARGS__))

SqlVerdict order_judge_in_sql(const Judging *judging, const SqlVersions *row, GPtrArray *texts)
{
    const char *fetches = judging->fetches_doubts ? "TRUE" : "FALSE";
    const char *not_newer = TEXT("COALESCE(%s <= %s, FALSE)", row->earliest, row->stored_latest);
    const char *older = judging->settles_doubts ? not_newer
                                                : TEXT("(%s AND COALESCE(%s < %s, FALSE))", not_newer,
                                                       row->latest, row->stored_earliest);
    const char *disputed = TEXT("(%s AND %s AND NOT %s)", fetches, not_newer, row->agrees);
    const char *unexpected =
        !judging->first_load_from
            ? "FALSE"
            : TEXT("(%s < %" G_GINT64_FORMAT " AND %s IS NULL AND NOT %s AND NOT %s)", row->latest,
                   judging->first_load_from, row->stored_latest, row->found, row->deleted);
    if (judging->swept_until) {
        const char **joined = judging->fetches_doubts ? &unexpected : &older;
        *joined = TEXT("(%s OR (%s < %" G_GINT64_FORMAT " AND NOT %s AND NOT %s))", *joined, row->latest,
                       judging->swept_until, row->live, row->deleted);
    }
    return (SqlVerdict){
        .older = older,
        .stale = TEXT("(%s OR %s)", older, disputed),
        .earliest = TEXT("CASE WHEN %s THEN %s ELSE GREATEST(%s, COALESCE(%s, %s)) END", disputed,
                         row->stored_earliest, row->earliest, row->stored_earliest, row->earliest),
        .latest = TEXT("GREATEST(%s, COALESCE(%s, %s))", row->latest, row->stored_latest, row->latest),
        .doubted = TEXT("(%s AND (%s OR %s OR %s OR (%s AND %s)))", fetches, row->doubted, disputed,
                        unexpected, not_newer, row->stored_doubted),
    };
}
