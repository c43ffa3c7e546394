#include "connectors/log.h"

LogChanges *log_changes_new(guint count, gint64 position)
{
    LogChanges *changes = g_new0(LogChanges, 1);
    *changes = (LogChanges){g_new0(TableChanges, count), count, position,
                            .transactions = g_array_new(FALSE, FALSE, sizeof(guint32))};
    return changes;
}

void log_changes_free(LogChanges *changes)
{
    for (guint i = 0; i < changes->count; i++) {
        g_clear_pointer(&changes->tables[i].batch, batch_free);
        json_decref(changes->tables[i].partitions);
    }
    g_free(changes->tables);
    g_array_unref(changes->transactions);
    g_free(changes);
}
