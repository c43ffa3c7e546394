#include "connectors/mysql/send.h"

#include <mysqld_error.h>

#include "connectors/mysql/key_order.h"
#include "connectors/mysql/sort_buffer.h"
#include "core/error.h"

typedef struct {
    Maria *db;
    const MariaSelect *select;
    const ReadRequest *request;
    BatchSink sink;
    gboolean has_sent;
} Sender;

static void free_text(gpointer text)
{
    g_string_free(text, TRUE);
}

/* Every row's key is copied, since a row is known to be the last only once it can no longer be read. */
static gboolean fill_batch(const Sender *sender, MariaStatement *statement, Batch *batch,
                           const GPtrArray *last_key, gboolean *more, GError **error)
{
    const MariaSelectList *list = sender->select->list;
    guint first_of_key = schema_width(batch->schema) + list->tallied->len + list->tells_twins;
    while (!batch_is_full(batch, sender->request->batch_rows)) {
        if (!maria_next_row(statement, more, error))
            return FALSE;
        if (!*more)
            break;
        maria_store_selected(list, statement, batch);
        for (guint i = 0; i < last_key->len; i++)
            maria_get_value(statement, first_of_key + i, last_key->pdata[i]);
    }
    return TRUE;
}

static gboolean try_sending(Sender *sender, GError **error)
{
    const MariaSelect *select = sender->select;
    g_autoptr(MariaStatement) statement = maria_prepare(sender->db, select->sql, error);
    if (!statement || !maria_execute(statement, select->parameters, error))
        return FALSE;
    g_autoptr(GPtrArray) last_key = g_ptr_array_new_with_free_func(free_text);
    while (select->key_order && last_key->len < select->key_order->len)
        g_ptr_array_add(last_key, g_string_new(NULL));
    gboolean may_call_functions = last_key->len == 0; /* only a table has a key order */
    for (gboolean more = TRUE; more;) {
        g_autoptr(Batch) batch = batch_new(sender->request->columns, ENCODING_TEXT);
        if (!host_check(sender->db->host, error) ||
            !fill_batch(sender, statement, batch, last_key, &more, error))
            return FALSE;
        if (!more && may_call_functions && !maria_check_nothing_dropped(statement, error))
            return FALSE;
        if (batch->rows == 0)
            break;
        if (last_key->len)
            batch->position = key_order_position(select->key_order, last_key);
        sender->has_sent = TRUE;
        if (!sender->sink.emit(sender->sink.context, g_steal_pointer(&batch), error))
            return FALSE;
    }
    return TRUE;
}

/* Most sorts end before the first row comes, and can simply be run again. One in a subquery need not. */
gboolean maria_send_rows(Maria *db, const MariaSelect *select, const ReadRequest *request, BatchSink sink,
                         GError **error)
{
    const char *subject = request->query ? request->query->sql : request->entity->name;
    Sender sender = {db, select, request, sink, FALSE};
    while (maria_fit_sort_buffer(db, subject, error)) {
        g_autoptr(GError) cause = NULL;
        db->last_error = 0;
        if (try_sending(&sender, &cause))
            return TRUE;
        if (db->last_error != ER_OUT_OF_SORTMEMORY || !maria_grow_sort_buffer(subject))
            return fail_with(error, &cause);
        if (sender.has_sent)
            return fail_as(error, ERROR_LOST_PLACE, "the server needs a larger sort buffer for its rows");
    }
    return FALSE;
}
