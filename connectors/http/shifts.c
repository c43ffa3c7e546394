#include "connectors/http/shifts.h"

#include "core/error.h"

enum { MAX_RETREATS = 20 };

static const char COUNTS_PAGES[] = "[?&](page(?:_?no|_?num|_?number|%5Bnumber%5D)?)=([12])(?:&|$)";
static const char COUNTS_RECORDS[] =
    "[?&]((?:_|%24)?skip|offset|start(?:_?at)?|page%5Boffset%5D)=(\\d+)(?:&|$)";

gint64 shifts_first_number(const PagingSpec *paging)
{
    return paging->first ? *paging->first == '1' : paging->kind == PAGING_PAGE;
}

/* Learns from the second page's link whether a parameter counts pages or records. */
static gboolean find_counter(Pager *pager, const char *link)
{
    g_auto(GStrv) pages = g_regex_split_simple(COUNTS_PAGES, link, G_REGEX_CASELESS, 0);
    g_auto(GStrv) records = g_regex_split_simple(COUNTS_RECORDS, link, G_REGEX_CASELESS, 0);
    pager->counts_pages = pages[1] != NULL;
    GStrv found = pager->counts_pages ? pages : records;
    pager->first =
        found[1] ? g_ascii_strtoll(found[2], NULL, 10) - (pager->counts_pages ? 1 : pager->records->len) : -1;
    pager->counter = pager->first == 0 || pager->first == 1 ? g_strdup(found[1]) : NULL;
    return pager->counter != NULL;
}

static gboolean start_counting(Pager *pager, const json_t *next)
{
    const PagingSpec *paging = pager->listing->paging;
    if (paging->kind == PAGING_NEXT_URL)
        return find_counter(pager, json_string_value(next));
    pager->first = shifts_first_number(paging);
    pager->counts_pages = paging->kind == PAGING_PAGE;
    return paging->kind != PAGING_TOKEN;
}

/* The link before the counter's number, the number, and the rest; or only the link, if it has none. */
static GStrv split_link(const Pager *pager)
{
    g_autofree char *pattern = g_strdup_printf("(?<=[?&]%s=)(\\d+)", pager->counter);
    return g_regex_split_simple(pattern, json_string_value(pager->page), 0, 0);
}

char *shifts_link_back(const Pager *pager)
{
    g_auto(GStrv) parts = split_link(pager);
    if (parts[1]) {
        g_free(parts[1]);
        parts[1] = g_strdup_printf("%" G_GINT64_FORMAT, pager->back);
    }
    return g_strjoinv("", parts);
}

static gint64 number_asked(const Pager *pager)
{
    if (!pager->page || !pager->counter)
        return pager->page ? json_integer_value(pager->page) : pager->first;
    g_auto(GStrv) parts = split_link(pager);
    return parts[1] ? MAX(g_ascii_strtoll(parts[1], NULL, 10), pager->first) : pager->previous;
}

static void note_furthest(Pager *pager, gint64 asked)
{
    pager->previous = asked;
    pager->previous_key = record_key_hash(each_pointer(pager->records, 0), pager->key);
    pager->step = MAX(pager->step, pager->counts_pages ? 1 : MAX(pager->records->len, 1));
    pager->overlaps = pager->listing->paging->kind == PAGING_OFFSET && pager->records->len > 1;
}

/* A page with no anchor may have skipped records. Page numbers and links cannot overlap, so with them there
 * is no telling but to read the page before again. */
void shifts_check(Pager *pager, const json_t *next)
{
    gboolean is_first_of_several = !pager->page && next;
    gboolean is_counted = pager->step || (is_first_of_several && start_counting(pager, next));
    if (!is_counted)
        return;
    int anchor = pager->overlaps ? seen_find_anchor(&pager->seen, pager->records) : -1;
    gboolean unconfirmed = pager->step && anchor < 0, shifted = pager->overlaps && anchor != 0;
    if (unconfirmed) {
        pager->back = pager->previous;
        pager->back_key = pager->previous_key;
    } else {
        pager->retreats = 0;
    }
    note_furthest(pager, number_asked(pager));
    seen_add(&pager->seen, pager->records, unconfirmed);
    g_ptr_array_remove_range(pager->records, 0, anchor + 1);
    seen_drop_repeats(&pager->seen, pager->records, pager->key, shifted);
}

static gboolean reaches_furthest(const Pager *pager)
{
    FOR_EACH(const Slice, record, pager->records)
        if (record_key_hash(record, pager->key) == pager->previous_key)
            return TRUE;
    return FALSE;
}

/* Goes on from the anchored page, where offsets can show that it does not reach the furthest one. */
static gboolean close_gap(Pager *pager, GError **error)
{
    guint count = pager->records->len;
    seen_add(&pager->seen, pager->records, FALSE);
    if (pager->listing->paging->kind != PAGING_OFFSET || count <= 1 || reaches_furthest(pager)) {
        seen_confirm(&pager->seen);
        pager->retreats = 0;
        return TRUE;
    }
    note_furthest(pager, pager->back);
    json_decref(pager->page);
    pager->page = json_integer(pager->back + count - 1);
    pager->counted = pager->back + count - pager->first;
    pager->reached_end = FALSE;
    g_clear_pointer(&pager->last_signature, g_free);
    g_clear_pointer(&pager->old_signature, g_free);
    return ++pager->retreats <= MAX_RETREATS ||
           fail_as(error, ERROR_TRANSIENT, "the pages never meet; check that {{page}} counts records");
}

/* Passes on what has moved back, and goes further back until it meets an anchor. A page that begins as it did
 * before will do as well, since some records never read the same twice. */
gboolean shifts_look_back(Pager *pager, GError **error)
{
    gboolean unmoved =
        pager->back_key && record_key_hash(each_pointer(pager->records, 0), pager->key) == pager->back_key;
    int anchor = unmoved ? 0 : seen_find_anchor(&pager->seen, pager->records);
    gboolean anchored = anchor >= 0 || pager->back <= pager->first;
    if (anchor < 0 && anchored && pager->seen.forgot)
        return fail_as(error, ERROR_LOST_PLACE, "the list changed too much while it was being read");
    if (anchored && !close_gap(pager, error))
        return FALSE;
    g_ptr_array_remove_range(pager->records, 0, MAX(anchor, 0));
    seen_drop_repeats(&pager->seen, pager->records, pager->key, TRUE);
    pager->back = anchored ? -1 : MAX(pager->first, pager->back - pager->step);
    pager->back_key = 0;
    return TRUE;
}
