/* A prepared statement whose rows are streamed from the server, one at a time. */
#pragma once

#include "connectors/mysql/session.h"
#include "connectors/mysql/values.h"
#include "core/schema/batch.h"
#include "core/schema/catalog.h"

typedef struct MariaStatement MariaStatement;

/* Runs nothing. */
MariaStatement *maria_prepare(Maria *db, const char *sql, GError **error);
/* With rows still unread, this ends the session. */
void maria_statement_free(MariaStatement *statement);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(MariaStatement, maria_statement_free)

/* Gives a new entity the columns of its result, and their type notes. */
void maria_describe_result(const MariaStatement *statement, Entity *entity);

/* Their types and character sets, as maria_select_list_new() takes them. Runs nothing. */
json_t *maria_declared_columns(Maria *db, const char *sql, GError **error);

/* `parameters` is from maria_parameters_new(). Refuses a statement that gives no rows. */
gboolean maria_execute(MariaStatement *statement, GArray *parameters, GError **error);
/* Moves to the next row, or sets *more to FALSE after the last. */
gboolean maria_next_row(MariaStatement *statement, gboolean *more, GError **error);
/* Adds the current row to `batch`, from the result's first columns. One that is too large gets a fault. */
void maria_store_row(MariaStatement *statement, Batch *batch);
/* After the last row. Fails if the server left out rows, or a value in a row that could not be told from
 * others. */
gboolean maria_check_nothing_dropped(const MariaStatement *statement, GError **error);
/* Sets `text` to one value of the current row, in ENCODING_TEXT. FALSE for NULL. */
gboolean maria_get_value(const MariaStatement *statement, guint column, GString *text);
/* The value of a column of whole numbers in the current row; 0 for NULL. */
gint64 maria_get_integer(const MariaStatement *statement, guint column);

/* A small result, as an array of objects of strings. `arguments` is a NULL-terminated list, or NULL. */
json_t *maria_query(Maria *db, const char *sql, const char *const *arguments, GError **error);
