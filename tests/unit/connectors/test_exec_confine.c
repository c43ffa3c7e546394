/* What the end-to-end tests cannot show on a recent kernel. Each case runs in a child of its own. */
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "connectors/exec/confine.h"
#include "tests/unit/unit.h"

static void assert_holds_in_child(gboolean (*holds)(const char *path), const char *path)
{
    pid_t child = fork();
    if (child == 0)
        _exit(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && holds(path) ? EXIT_SUCCESS : EXIT_FAILURE);
    int status = -1;
    waitpid(child, &status, 0);
    assert_int_equal(status, 0);
}

static gboolean is_refused(int result)
{
    return result < 0 && errno == EPERM;
}

static gboolean filter_covers_signals_and_truncation(const char *path)
{
    return kill(getppid(), 0) == 0 && filter_system_calls(TRUE, NULL) && is_refused(kill(getppid(), 0)) &&
           kill(getpid(), 0) == 0 && is_refused(fcntl(STDOUT_FILENO, F_SETOWN, getppid())) &&
           is_refused(truncate(path, 0)) && is_refused(open(path, O_RDONLY | O_TRUNC)) &&
           open(path, O_WRONLY | O_TRUNC) >= 0;
}

TEST(the_filter_covers_what_older_landlock_does_not)
{
    g_autofree char *path = NULL;
    close(g_file_open_tmp(NULL, &path, NULL));
    assert_holds_in_child(filter_covers_signals_and_truncation, path);
    unlink(path);
}

static gboolean filter_goes_by_arguments(G_GNUC_UNUSED const char *path)
{
    int pair[2];
    struct rlimit limit;
    if (!filter_system_calls(FALSE, NULL))
        return FALSE;
    gboolean allows = socket(AF_INET, SOCK_STREAM, 0) >= 0 &&
                      socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) == 0 &&
                      prlimit(0, RLIMIT_CORE, NULL, &limit) == 0;
    gboolean refuses = is_refused(socket(AF_UNIX, SOCK_STREAM, 0)) &&
                       is_refused(socketpair(AF_UNIX, SOCK_DGRAM, 0, pair)) &&
                       is_refused(prlimit(getppid(), RLIMIT_CORE, NULL, &limit));
    return allows && refuses;
}

TEST(some_calls_are_allowed_only_with_certain_arguments)
{
    assert_holds_in_child(filter_goes_by_arguments, NULL);
}

static gboolean seems_missing(long result)
{
    return result < 0 && errno == ENOSYS;
}

static gboolean filter_hides_calls(G_GNUC_UNUSED const char *path)
{
    const long fchmodat2 = 452;
    return filter_system_calls(FALSE, NULL) && seems_missing(syscall(fchmodat2, -1, "", 0, 0)) &&
           seems_missing(syscall(SYS_openat2, -1, "", NULL, 0));
}

TEST(calls_that_the_filter_cannot_judge_seem_not_to_exist)
{
    assert_holds_in_child(filter_hides_calls, NULL);
}

static gboolean hide_landlock(void)
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_landlock_create_ruleset, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){G_N_ELEMENTS(code), code}) == 0;
}

static gboolean refuses_without_landlock(const char *path)
{
    g_autoptr(GError) error = NULL;
    return confine_check(NULL, NULL) && hide_landlock() && !confine_self(path, path, NULL) &&
           !confine_check(NULL, &error) && strstr(error->message, "Linux 5.13 or later with Landlock");
}

TEST(no_program_runs_without_landlock)
{
    g_autofree char *folder = g_dir_make_tmp(NULL, NULL);
    assert_holds_in_child(refuses_without_landlock, folder);
    rmdir(folder);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_filter_covers_what_older_landlock_does_not),
        cmocka_unit_test(some_calls_are_allowed_only_with_certain_arguments),
        cmocka_unit_test(calls_that_the_filter_cannot_judge_seem_not_to_exist),
        cmocka_unit_test(no_program_runs_without_landlock),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
