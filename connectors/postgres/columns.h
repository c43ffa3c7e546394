/* The types that a source's columns are read as: only those that every PostgreSQL server has. */
#pragma once

#include "core/schema/catalog.h"

/* SQL about the type `a.atttypid` with `a.atttypmod`. */
/* The name of the built-in type that holds its values, or NULL for text. */
extern const char POSTGRES_PORTABLE_TYPE[];
/* Its type notes as JSON, or NULL. See type_notes_differ(), and text_form.h for what else they tell. This
 * also takes `a.attrelid` and `a.attnum`, the column that the values come from; both are 0 for none. */
extern const char POSTGRES_TYPE_NOTES[];

/* A column that borrows its arguments. `pg_type` is what POSTGRES_PORTABLE_TYPE gave. */
Column postgres_column(const char *name, const char *pg_type);
/* `notes` is what POSTGRES_TYPE_NOTES gave. */
void postgres_note_type(Entity *entity, const Column *column, const json_t *notes);
/* SQL for the column of the relation aliased `t`, as the type that it is read as. */
char *postgres_column_sql(const Column *column);
/* The same for several, with commas between. */
void postgres_append_columns(GString *sql, const GPtrArray *columns);
/* Fails, to be tried again, unless the entity still has these columns with these types. */
gboolean postgres_check_columns(const Entity *entity, const Schema *columns, GError **error);
