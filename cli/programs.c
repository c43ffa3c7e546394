#include "cli/programs.h"

#include "core/google/credentials.h"

enum { LEAST_MEMORY_MB = 16, MOST_MEMORY_MB = 1 << 20 };

static GStrv private_paths(const Arguments *arguments)
{
    static const char *const naming_secrets[] = {"key-file", "connections", "ssh-key-file",
                                                 "github-app-key-file", NULL};
    g_autoptr(GStrvBuilder) paths = g_strv_builder_new();
    g_autofree char *folder = data_folder(arguments);
    /* Other programs' configs are in the temporary folder. */
    g_strv_builder_add_many(paths, folder, g_get_tmp_dir(), NULL);
    FOR_EACH_STRING(flag, naming_secrets)
        if (flag_text(arguments, flag))
            g_strv_builder_add(paths, flag_text(arguments, flag));
    g_autofree char *google = google_own_file();
    if (google)
        g_strv_builder_add(paths, google);
    return g_strv_builder_end(paths);
}

gboolean read_exec_policy(const Arguments *arguments, ExecPolicy *policy, GError **error)
{
    policy->allowed = flag_is_set(arguments, "allow-exec-connectors");
    policy->private_paths = private_paths(arguments);
    return flag_duration(arguments, "exec-timeout", &policy->timeout, error) &&
           flag_number(arguments, "exec-memory", LEAST_MEMORY_MB, MOST_MEMORY_MB, &policy->memory_mb, error);
}
