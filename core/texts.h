/* A list that owns texts until it is emptied, so that the pieces of a statement need no freeing one by one.
 */
#pragma once

#include <glib.h>

static inline GPtrArray *texts_new(void)
{
    return g_ptr_array_new_with_free_func(g_free);
}

/* Takes the text, and lends it back. */
static inline const char *texts_keep(GPtrArray *texts, char *text)
{
    g_ptr_array_add(texts, text);
    return text;
}

static inline const char *texts_keep_string(GPtrArray *texts, GString *text)
{
    return texts_keep(texts, g_string_free(text, FALSE));
}
