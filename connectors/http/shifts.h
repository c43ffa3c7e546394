/* The part of a pager that notices when a counted list has shifted between two requests, and goes back for
 * the records that fell between its pages. A list is counted when it is read by offset, by page number, or by
 * links that hold one of those.
 *
 * Say a list is A B C D E F G, and the first page gave A B C. If A is then deleted, offset 3 gives E F G, and
 * D is never seen. So each offset asks for the last record again. Offset 2 should begin with C, and if it
 * does, nothing was skipped. Here it begins with D, which proves nothing: there could be any number of
 * records between the two. The pager therefore reads earlier pages again, until one holds a record that it
 * has had, and passes on whatever is new to it. When a record is added instead, offset 2 gives B C D, and B
 * and C are dropped as repeats.
 *
 * Page numbers and links cannot overlap like that, so with them every page but the first is followed by a
 * second look at the one before. */
#pragma once

#include "connectors/http/pager.h"

gint64 shifts_first_number(const PagingSpec *paging);
/* After a page that went further than any before, and before `next` becomes pager->page. Removes the records
 * that were passed on already, and sets pager->back if some may have been skipped. */
void shifts_check(Pager *pager, const json_t *next);
/* After the page at pager->back. Leaves only the records that had been skipped. */
gboolean shifts_look_back(Pager *pager, GError **error);
/* The link to the page at pager->back. */
char *shifts_link_back(const Pager *pager);
