/* A log and a query give values as the server writes them, with no cast. This turns that text into what a
 * read of the table gives, so that a value arrives alike by every path. */
#pragma once

#include "core/schema/batch.h"

typedef struct TextForms TextForms;

/* `type_notes` is {column: its notes}, as POSTGRES_TYPE_NOTES gives them. It may be NULL, and is not kept. */
TextForms *text_forms_new(const Schema *columns, const json_t *type_notes);
void text_forms_free(TextForms *forms);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TextForms, text_forms_free)

/* Stores a value of that column. Money becomes its amount, and an array gets commas between its elements. */
Cell text_forms_store(const TextForms *forms, Batch *batch, guint column, const char *value, gsize length);
/* Whether a value of an enum column, or of an array of one, has a label that the notes do not list. */
gboolean text_forms_has_unknown_label(const TextForms *forms, guint column, const char *value, gsize length);
