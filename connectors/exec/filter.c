/* The system calls that reach past Landlock.
 *
 * A libseccomp filter has one answer for whatever its rules do not name, and no rule for "neither of these
 * values" or "from this number on". So there are three filters, and a call must pass them all. Where several
 * refuse it, the last one to be loaded gives the error. */
#include <errno.h>
#include <fcntl.h>
#include <linux/sockios.h>
#include <seccomp.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "connectors/exec/confine.h"
#include "core/error.h"

/* Other architectures have further calls, and other ways to pass their arguments. */
#if defined(__x86_64__) || defined(__aarch64__)

/* Later calls, which include new ways to change a file's mode, seem not to exist, so libraries use older
 * ones. */
enum { FIRST_UNKNOWN_CALL = 451, SOCKET_TYPE_BITS = 0xf };

/* The kernel ignores the upper half of an `int` argument, so the filters must too. */
#define INT_BITS G_MAXUINT32

/* clang-format off */
static const int REFUSED[] = {
    /* Landlock does not cover a file's mode, owner and attributes, nor at first its length. */
    SYS_fchmodat, SYS_fchownat, SYS_truncate, SYS_setxattr, SYS_lsetxattr, SYS_removexattr, SYS_lremovexattr,
#ifdef SYS_chmod
    SYS_chmod, SYS_chown, SYS_lchown,
#endif
    /* The process group is how all of a program is measured and ended. */
    SYS_setsid, SYS_setpgid,
    /* What the processes of one user share. */
    SYS_keyctl, SYS_add_key, SYS_request_key, SYS_shmget, SYS_shmat, SYS_shmctl, SYS_semget, SYS_semop,
    SYS_semtimedop, SYS_semctl, SYS_msgget, SYS_msgsnd, SYS_msgrcv, SYS_msgctl,
    SYS_ptrace, SYS_process_vm_readv, SYS_process_vm_writev, SYS_perf_event_open, SYS_bpf, SYS_unshare, SYS_setns,
};
/* clang-format on */

/* These take their arguments where a filter cannot see them. */
static const int HIDDEN[] = {SYS_io_uring_setup, SYS_openat2};

typedef struct {
    scmp_filter_ctx context;
    int failure; /* the first, as libseccomp gives it: a negative errno */
    gboolean has_rule[FIRST_UNKNOWN_CALL];
} Filter;

static void note(Filter *filter, int result)
{
    if (filter->failure == 0)
        filter->failure = result;
}

/* The calls of other architectures, such as 32-bit x86 and x32, seem not to exist. */
static Filter filter_begin(guint32 unless_named)
{
    Filter filter = {.context = seccomp_init(unless_named)};
    note(&filter, seccomp_attr_set(filter.context, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ERRNO(ENOSYS)));
    note(&filter, seccomp_attr_set(filter.context, SCMP_FLTATR_API_SYSRAWRC, TRUE));
    return filter;
}

static void add_rule(Filter *filter, guint32 action, int call)
{
    note(filter, seccomp_rule_add(filter->context, action, call, 0));
    filter->has_rule[call] = TRUE;
}

/* For a call where the `mask` bits of one argument are `one` or `other`. */
static void add_rule_if(Filter *filter, guint32 action, int call, guint argument, guint32 mask, guint32 one,
                        guint32 other)
{
    note(filter, seccomp_rule_add(filter->context, action, call, 1,
                                  SCMP_CMP(argument, SCMP_CMP_MASKED_EQ, mask, one)));
    note(filter, seccomp_rule_add(filter->context, action, call, 1,
                                  SCMP_CMP(argument, SCMP_CMP_MASKED_EQ, mask, other)));
    filter->has_rule[call] = TRUE;
}

static void allow_other_known_calls(Filter *filter)
{
    for (int call = 0; call < FIRST_UNKNOWN_CALL; call++)
        if (!filter->has_rule[call])
            add_rule(filter, SCMP_ACT_ALLOW, call);
}

/* Also frees it. A filter that lacks a rule is not loaded. */
static gboolean filter_load(Filter *filter, GError **error)
{
    if (filter->failure == 0)
        filter->failure = seccomp_load(filter->context);
    seccomp_release(filter->context);
    return filter->failure == 0 ||
           fail_as(error, ERROR_INVALID, "the program cannot be isolated, so it was not run: seccomp: %s",
                   g_strerror(-filter->failure));
}

/* Opening with O_TRUNC and no right to write empties a file all the same. */
static void refuse_truncation(Filter *filter, int call, guint argument)
{
    add_rule_if(filter, SCMP_ACT_ERRNO(EPERM), call, argument, O_ACCMODE | O_TRUNC, O_RDONLY | O_TRUNC,
                O_ACCMODE | O_TRUNC);
}

/* The first filter refuses the calls and arguments that it names. */
static gboolean refuse_harmful_calls(gboolean own_signals_only, GError **error)
{
    Filter filter = filter_begin(SCMP_ACT_ALLOW);
    for (guint i = 0; i < G_N_ELEMENTS(REFUSED); i++)
        add_rule(&filter, SCMP_ACT_ERRNO(EPERM), REFUSED[i]);
    for (guint i = 0; i < G_N_ELEMENTS(HIDDEN); i++)
        add_rule(&filter, SCMP_ACT_ERRNO(ENOSYS), HIDDEN[i]);
    refuse_truncation(&filter, SYS_openat, 2);
#ifdef SYS_open
    refuse_truncation(&filter, SYS_open, 1);
#endif
    if (own_signals_only) {
        add_rule(&filter, SCMP_ACT_ERRNO(ENOSYS), SYS_pidfd_send_signal);
        add_rule_if(&filter, SCMP_ACT_ERRNO(EPERM), SYS_fcntl, 1, INT_BITS, F_SETOWN, F_SETOWN_EX);
        add_rule_if(&filter, SCMP_ACT_ERRNO(EPERM), SYS_ioctl, 1, INT_BITS, FIOSETOWN, SIOCSPGRP);
    }
    return filter_load(&filter, error);
}

/* For a call whose first argument is a process. */
static void allow_on_itself(Filter *filter, int call)
{
    add_rule_if(filter, SCMP_ACT_ALLOW, call, 0, INT_BITS, 0, getpid());
}

/* The second allows the calls that it names only with the arguments that it names. */
static gboolean limit_arguments(gboolean own_signals_only, GError **error)
{
    Filter filter = filter_begin(SCMP_ACT_ERRNO(EPERM));
    /* A server behind a Unix socket may trust the user alone. A pair of datagram sockets can address one too.
     */
    add_rule_if(&filter, SCMP_ACT_ALLOW, SYS_socket, 0, INT_BITS, AF_INET, AF_INET6);
    add_rule_if(&filter, SCMP_ACT_ALLOW, SYS_socketpair, 1, SOCKET_TYPE_BITS, SOCK_STREAM, SOCK_SEQPACKET);
    allow_on_itself(&filter, SYS_prlimit64);
    if (own_signals_only) {
        allow_on_itself(&filter, SYS_kill);
        allow_on_itself(&filter, SYS_tkill);
        allow_on_itself(&filter, SYS_tgkill);
        allow_on_itself(&filter, SYS_rt_sigqueueinfo);
        allow_on_itself(&filter, SYS_rt_tgsigqueueinfo);
    }
    allow_other_known_calls(&filter);
    return filter_load(&filter, error);
}

/* The third makes later calls seem not to exist. */
static gboolean hide_unknown_calls(GError **error)
{
    Filter filter = filter_begin(SCMP_ACT_ERRNO(ENOSYS));
    allow_other_known_calls(&filter);
    return filter_load(&filter, error);
}

gboolean filter_system_calls(gboolean own_signals_only, GError **error)
{
    return refuse_harmful_calls(own_signals_only, error) && limit_arguments(own_signals_only, error) &&
           hide_unknown_calls(error);
}

#else

gboolean filter_system_calls(G_GNUC_UNUSED gboolean own_signals_only, GError **error)
{
    return fail_as(error, ERROR_INVALID, "programs can be isolated only on x86-64 and arm64, so none is run");
}

#endif
