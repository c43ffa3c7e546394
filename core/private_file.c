#include "core/private_file.h"

#include "core/digest.h"

gboolean private_file_write(const char *path, const char *text, GError **error)
{
    return g_file_set_contents_full(
        path, text, -1, G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_DURABLE, 0600, error);
}

char *private_file_secret(const char *path, GError **error)
{
    g_autofree char *fresh = random_hex(48);
    if (!g_file_test(path, G_FILE_TEST_EXISTS) && !private_file_write(path, fresh, error))
        return NULL;
    char *secret;
    if (!g_file_get_contents(path, &secret, NULL, error))
        return NULL;
    return g_strstrip(secret);
}
