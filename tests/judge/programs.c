/* The programs that the tests judge, in one static executable. Its file name chooses which one runs.
 *
 * Each is bounded in processes, memory and time, even if the judge fails to stop it. A program
 * that finds all as it should be prints "ok". */
#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <locale.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/msg.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/sem.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <netinet/in.h>
#include <time.h>
#include <unistd.h>

#define MIB (1L << 20)
#define PROGRAM(name) \
    static void name(void); \
    __attribute__((constructor)) static void enrol_##name(void) { if (is_chosen(#name)) chosen = name; } \
    static void name(void)
#define REQUIRE(fact) do { if (!(fact)) { fprintf(stderr, "not so: %s (%m)\n", #fact); exit(1); } } while (0)
#define FAILS_WITH(call, error) REQUIRE((call) == -1 && errno == (error))

static void (*chosen)(void);
static char block[1 << 16];

static int is_chosen(const char *name) {
    const char *file = program_invocation_short_name;
    return !strncmp(file, name, strlen(name)) && file[strlen(name)] == '.';
}

static void compute(double seconds) {
    for (struct timespec used = {0}; used.tv_sec + used.tv_nsec / 1e9 < seconds; clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used))
        for (volatile int step = 0; step < 50000; step++) {}
}

static void fill(volatile char *memory, long mib) {
    REQUIRE(memory != MAP_FAILED);
    for (long at = 0; at < mib * MIB; at += 4096) memory[at] = 1;
}

static void occupy(long mib, int sharing) { fill(mmap(NULL, mib * MIB, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0), mib); }
static void pour(int fd, long bytes) { for (; bytes > 0; bytes -= sizeof block) REQUIRE(write(fd, block, bytes < (long)sizeof block ? bytes : (long)sizeof block) > 0); }
static void spawn(void (*child)(void)) { pid_t pid = fork(); REQUIRE(pid >= 0); if (!pid) { child(); _exit(0); } }
static void await_children(void) { while (wait(NULL) > 0) {} }
static void *as_thread(void *body) { ((void (*)(void))body)(); return NULL; }
static long input_size(void) { return lseek(0, 0, SEEK_END); }

static int start_thread(void (*body)(void)) {
    pthread_t thread;
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, MIB / 4);
    return pthread_create(&thread, &small, as_thread, body);
}

static int file_has(const char *path, const char *text) {
    long length = read(open(path, O_RDONLY), block, sizeof block - 1);
    return length > 0 && memmem(block, length, text, strlen(text));
}

/* Endings */

PROGRAM(passes) {}
PROGRAM(answers_wrongly) { printf("not "); }
PROGRAM(raises_sigkill) { raise(SIGKILL); }
PROGRAM(raises_sigxcpu) { raise(SIGXCPU); }
PROGRAM(aborts) { abort(); }
PROGRAM(exits_137) { exit(128 + SIGKILL); }
PROGRAM(exits_127) { exit(127); }
PROGRAM(kills_its_process_group) { kill(0, SIGKILL); }

/* Time */

PROGRAM(sleeps) { sleep(40); }
PROGRAM(naps) { usleep(300000); }
PROGRAM(stops_itself) { alarm(40); raise(SIGSTOP); }
PROGRAM(spins) { compute(20); }
PROGRAM(spins_through_sigxcpu) { signal(SIGXCPU, SIG_IGN); compute(20); }
PROGRAM(computes_for_400_ms) { compute(0.4); }
PROGRAM(computes_in_three_children) { for (int i = 0; i < 3; i++) spawn(computes_for_400_ms); await_children(); }
PROGRAM(computes_in_children_that_nobody_reaps) { signal(SIGCHLD, SIG_IGN); for (int i = 0; i < 4; i++) { spawn(computes_for_400_ms); await_children(); } }
PROGRAM(spins_in_six_threads) { for (int i = 0; i < 5; i++) start_thread(spins); spins(); }
static void compute_for_20_ms(void) { compute(0.02); }
PROGRAM(hangs_once_its_child_has_worked) { spawn(computes_for_400_ms); await_children(); sleeps(); }
PROGRAM(spins_in_one_brief_child_after_another) { for (int i = 0; i < 1000; i++) { spawn(compute_for_20_ms); await_children(); } }
static sem_t turn;
static void compute_in_turn(void) { sem_wait(&turn); compute(0.2); sem_post(&turn); sleeps(); }
PROGRAM(spins_in_eight_threads_by_turns) { for (int i = 0; i < 8; i++) start_thread(compute_in_turn); usleep(50000); sem_post(&turn); sleeps(); }
static void compute_for_1_ms(void) { compute(0.001); }
static void compute_for_1_ms_and_die(void) { compute(0.001); raise(SIGKILL); }
static void in_turn(int count, void (*child)(void)) { for (int i = 0; i < count; i++) { spawn(child); await_children(); } }
static void discard_children(void) { REQUIRE(!sigaction(SIGCHLD, &(struct sigaction){.sa_flags = SA_NOCLDWAIT}, NULL)); }
PROGRAM(ignores_400_children_of_1_ms) { signal(SIGCHLD, SIG_IGN); in_turn(400, compute_for_1_ms); }
PROGRAM(discards_400_children_that_die_of_a_signal) { discard_children(); in_turn(400, compute_for_1_ms_and_die); }
PROGRAM(waits_for_200_children_and_ignores_200) { in_turn(200, compute_for_1_ms); signal(SIGCHLD, SIG_IGN); in_turn(200, compute_for_1_ms); }

static volatile sig_atomic_t caught;
static void catch(int number) { caught = number; }

/* With no cgroup it is traced, which must change nothing for it. */
PROGRAM(ignores_a_child_and_uses_signals) {
    signal(SIGCHLD, SIG_IGN), signal(SIGRTMIN + 3, catch);
    in_turn(1, naps);
    REQUIRE(!raise(SIGRTMIN + 3) && caught == SIGRTMIN + 3 && !start_thread(naps));
    int status;
    pid_t child = fork();
    if (!child) raise(SIGSTOP), _exit(0);
    REQUIRE(waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));
    usleep(100000);
    REQUIRE(!kill(child, SIGCONT));
    FAILS_WITH(wait(NULL), ECHILD);
}

static sem_t batons[8];
static void pass_the_baton(void) {
    static int next;
    for (int own = __sync_fetch_and_add(&next, 1), turn = 1; turn < 10000; turn++) {
        sem_wait(&batons[own]);
        compute(turn * 0.0002);
        sem_post(&batons[(own + 1) % 8]);
    }
}
PROGRAM(spins_in_eight_threads_that_hand_over_quickly) { for (int i = 0; i < 8; i++) start_thread(pass_the_baton); sem_post(batons); sleeps(); }
static void compute_briefly_and_signal(void) { pthread_detach(pthread_self()); compute(0.0003); sem_post(&turn); }
PROGRAM(spins_in_one_brief_thread_after_another) { for (int i = 0; i < 50000; i++) if (!start_thread(compute_briefly_and_signal)) sem_wait(&turn); }
PROGRAM(polls_in_one_brief_thread_after_another) { for (int i = 0; i < 2000; i++) start_thread(compute_briefly_and_signal), usleep(20000); }
PROGRAM(naps_and_writes_a_mib) { naps(); memset(block, '\n', sizeof block); printf("ok"), fflush(stdout); pour(1, MIB); exit(0); }
PROGRAM(sleeps_for_2_s) { sleep(2); }
PROGRAM(closes_its_output_and_sleeps) { close(1); close(2); sleeps(); }

/* The timer ticks by which the kernel checks RLIMIT_CPU */

#define OWN_TICKS ((clockid_t)-8)

static long nanos(int (*ask)(clockid_t, struct timespec *), clockid_t clock) {
    struct timespec time;
    REQUIRE(!ask(clock, &time));
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

static void spin_until_it_moves(clockid_t clock) { for (long was = nanos(clock_gettime, clock); was == nanos(clock_gettime, clock);) {} }

static void run_only_at_ticks(double seconds) {
    prctl(PR_SET_TIMERSLACK, 1);
    while (nanos(clock_gettime, OWN_TICKS) < seconds * 1e9) {
        spin_until_it_moves(OWN_TICKS);
        usleep(nanos(clock_getres, OWN_TICKS) * 0.85 / 1000);
    }
}

PROGRAM(is_charged_3200_ms_of_ticks) { run_only_at_ticks(3.2); }
PROGRAM(runs_only_at_ticks) { run_only_at_ticks(20); }
PROGRAM(has_a_child_that_runs_only_at_ticks) { spawn(runs_only_at_ticks); await_children(); }

/* Not judged: it is the host's other work. */
PROGRAM(runs_only_between_ticks) {
    alarm(40);
    spin_until_it_moves(CLOCK_MONOTONIC_COARSE);
    for (long period = nanos(clock_getres, OWN_TICKS), tick = nanos(clock_gettime, CLOCK_MONOTONIC);; tick += period) {
        long wake = tick + period / 20;
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &(struct timespec){wake / 1000000000, wake % 1000000000}, NULL);
        while (nanos(clock_gettime, CLOCK_MONOTONIC) < tick + period * 9 / 10) {}
    }
}

/* Memory, against a limit of 48 MiB */

PROGRAM(holds_40_mib) { occupy(40, MAP_PRIVATE); usleep(50000); }
PROGRAM(peaks_at_10_mib_at_once) { REQUIRE(mmap(NULL, 10 * MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0) != MAP_FAILED); }
PROGRAM(peaks_at_64_mib) { occupy(64, MAP_PRIVATE); }
PROGRAM(holds_96_mib) { occupy(96, MAP_PRIVATE); sleep(2); }
PROGRAM(holds_96_mib_in_a_child) { spawn(holds_96_mib); await_children(); }
PROGRAM(holds_96_mib_after_main_ends) { start_thread(holds_96_mib); pthread_exit(NULL); }
PROGRAM(holds_96_mib_shared) { occupy(96, MAP_SHARED); sleep(2); }
static void hold_20_mib(void) { occupy(20, MAP_PRIVATE); sleep(3); }
PROGRAM(holds_20_mib_in_each_of_four) { for (int i = 0; i < 4; i++) spawn(hold_20_mib); await_children(); }
PROGRAM(naps_and_holds_20_mib_in_each_of_four) { naps(); holds_20_mib_in_each_of_four(); }
PROGRAM(shares_32_mib_with_children) { occupy(16, MAP_PRIVATE); occupy(16, MAP_SHARED); for (int i = 0; i < 4; i++) spawn(naps); await_children(); }
PROGRAM(shares_32_mib_through_vfork) { occupy(32, MAP_PRIVATE); if (!vfork()) { usleep(200000); _exit(0); } }
PROGRAM(reserves_8_gib) { fill(mmap(NULL, 8192 * MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0), 1); }
PROGRAM(touches_a_byte_in_every_2_mib) {
    char *memory = mmap(NULL, 128 * MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(memory, 128 * MIB, MADV_HUGEPAGE);
    for (long at = 0; at < 128 * MIB; at += 2 * MIB) memory[at] = 1;
}
PROGRAM(hides_memory_in_files) { pour(creat("/tmp/a", 0600), 30 * MIB); pour(creat("/dev/shm/b", 0600), 30 * MIB); sleep(2); }
PROGRAM(hides_memory_in_memfds) { for (int i = 0; i < 3; i++) pour(memfd_create("held", 0), 30 * MIB); sleep(2); }

PROGRAM(hides_memory_in_segments) {
    for (int i = 0; i < 8; i++) {
        char *segment = shmat(shmget(IPC_PRIVATE, 10 * MIB, 0600), NULL, 0);
        fill(segment, 10);
        shmdt(segment);
    }
    sleep(2);
}

static char *map_shared(long mib, int fd) { return mmap(NULL, mib * MIB, PROT_READ | PROT_WRITE, MAP_SHARED | (fd < 0 ? MAP_ANONYMOUS : 0), fd, 0); }
static void fill_and_unmap(char *memory) { for (int i = 0; i < 96; i++) fill(memory + i * MIB, 1), madvise(memory + i * MIB, MIB, MADV_DONTNEED); sleep(2); }
PROGRAM(hides_shared_memory_by_unmapping_its_pages) { fill_and_unmap(map_shared(96, -1)); }
PROGRAM(hides_memory_behind_dev_zero) { fill_and_unmap(map_shared(96, open("/dev/zero", O_RDWR))); }

static void hide_a_mib_behind_a_page(void) {
    char *memory = map_shared(1, -1);
    fill(memory, 1), munmap(memory + 4096, MIB - 4096);
}

PROGRAM(hides_shared_memory_behind_single_pages) { for (int i = 0; i < 96; i++) hide_a_mib_behind_a_page(); sleep(2); }

PROGRAM(hides_shared_memory_among_empty_mappings) {
    for (int round = 0; round < 24; round++) {
        char *empty[30];
        for (int i = 0; i < 30; i++) empty[i] = map_shared(1, -1), munmap(empty[i] + 4096, MIB - 4096);
        for (int i = 0; i < 3; i++) hide_a_mib_behind_a_page();
        usleep(25000);
        for (int i = 0; i < 30; i++) munmap(empty[i], 4096);
    }
}

PROGRAM(hides_shared_memory_slowly) { for (int i = 0; i < 96; i++) hide_a_mib_behind_a_page(), usleep(5000); sleep(2); }
PROGRAM(forks_and_hides_shared_memory_slowly) { spawn(naps); hides_shared_memory_slowly(); }

PROGRAM(hides_shared_memory_as_it_shrinks_a_file) {
    int file = memfd_create("shrinking", 0);
    for (int round = 0; round < 4; round++) {
        lseek(file, 0, SEEK_SET), pour(file, 24 * MIB), usleep(50000);
        for (int left = 23; left >= 0; left--) { REQUIRE(!ftruncate(file, left * MIB)); hide_a_mib_behind_a_page(); }
        usleep(50000);
    }
    sleep(2);
}

PROGRAM(hides_shared_memory_in_one_page_mappings) {
    for (int i = 0; i < 96 * 256; i++) {
        char *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
        *page = 1, madvise(page, 4096, MADV_DONTNEED);
    }
    sleep(2);
}

/* The host's shared memory stays level while the pages move from one mapping to the next. */
PROGRAM(hides_shared_memory_by_moving_it) {
    for (int round = 0; round < 4; round++) {
        char *from = map_shared(20, -1);
        fill(from, 20), madvise(from, 20 * MIB, MADV_DONTNEED), usleep(30000);
        char *to = map_shared(20, -1);
        for (long at = 0; at < 20 * MIB; at += 4096) { REQUIRE(!madvise(from + at, 4096, MADV_REMOVE)); to[at] = 1, madvise(to + at, 4096, MADV_DONTNEED); }
        munmap(from, 20 * MIB), usleep(30000);
    }
    naps();
}

PROGRAM(gets_no_huge_pages_of_shared_memory) {
    const int collapse = 25; /* MADV_COLLAPSE */
    prctl(PR_SET_THP_DISABLE, 0, 0, 0, 0);
    REQUIRE(prctl(PR_GET_THP_DISABLE, 0, 0, 0, 0) == 1);
    char *memory = map_shared(4, -1);
    memory[0] = memory[2 * MIB] = 1;
    FAILS_WITH(madvise(memory, 4 * MIB, collapse), EINVAL);
}

static char *next_mib;
static void fill_the_next_mib(void) { fill(next_mib, 1); }
PROGRAM(has_its_children_fill_shared_memory) { next_mib = map_shared(96, -1); for (int i = 0; i < 96; i++, next_mib += MIB) in_turn(1, fill_the_next_mib); sleep(2); }

/* Its output raises the host's shared memory, but is not the program's memory. */
PROGRAM(has_its_children_fill_40_mib_and_prints_16) {
    next_mib = map_shared(64, -1);
    for (int i = 0; i < 40; i++, next_mib += MIB) in_turn(1, fill_the_next_mib);
    pour(1, 16 * MIB), naps();
}

PROGRAM(has_ignored_children_fill_shared_memory) {
    signal(SIGCHLD, SIG_IGN), next_mib = map_shared(96, -1);
    for (int i = 0; i < 96; i++, next_mib += MIB) spawn(fill_the_next_mib), wait(NULL), usleep(3000);
    naps();
}

/* Each child is so brief that a sample seldom finds one, and its parent is credited with neither its time nor its faults. */
static void fill_the_next_256_kib(void) { memset(next_mib, 1, MIB / 4); }
PROGRAM(has_brief_ignored_children_fill_shared_memory) {
    signal(SIGCHLD, SIG_IGN), next_mib = map_shared(52, -1);
    for (int i = 0; i < 52 * 4; i++, next_mib += MIB / 4) spawn(fill_the_next_256_kib), wait(NULL);
    naps();
}

/* Samples see each child asleep, and it fills its part just before its end. */
static int nap_ms;
static void sleep_and_fill_512_kib(void) { usleep(nap_ms * 1000), memset(next_mib, 1, MIB / 2); }
PROGRAM(has_ignored_children_fill_shared_memory_as_they_end) {
    signal(SIGCHLD, SIG_IGN), next_mib = map_shared(10, -1);
    for (int i = 0; i < 20; i++, next_mib += MIB / 2) nap_ms = 70 + i * 12, spawn(sleep_and_fill_512_kib);
    await_children(), naps();
}

/* The children's CPU time is less than a tick. */
PROGRAM(has_brief_children_fill_3_mib_and_takes_6) {
    next_mib = map_shared(3, -1);
    for (int i = 0; i < 3 * 4; i++, next_mib += MIB / 4) in_turn(1, fill_the_next_256_kib);
    fill(malloc(6 * MIB), 6), naps();
}

PROGRAM(hides_memory_in_closed_memfds) {
    for (int i = 0; i < 96; i++) {
        int fd = memfd_create("held", 0);
        pour(fd, MIB);
        REQUIRE(mmap(NULL, 4096, PROT_READ, MAP_PRIVATE, fd, 0) != MAP_FAILED && !close(fd));
    }
    sleep(2);
}

static long fill_up(int fd) {
    long held = 0;
    fcntl(fd, F_SETFL, O_NONBLOCK);
    for (long count; (count = write(fd, block, sizeof block)) > 0;) held += count;
    return held;
}

static void fill_sockets(int closes) {
    int pair[2], size = 4 * MIB;
    for (long held = 0; held < 96 * MIB;) {
        REQUIRE(!socketpair(AF_UNIX, SOCK_STREAM, 0, pair) && !setsockopt(pair[0], SOL_SOCKET, SO_SNDBUF, &size, sizeof size));
        held += fill_up(pair[0]);
        if (closes) close(pair[0]);
    }
    sleep(2);
}
PROGRAM(hides_memory_in_sockets) { fill_sockets(0); }
PROGRAM(hides_memory_in_closed_sockets) { fill_sockets(1); }

PROGRAM(hides_memory_in_pipes) {
    occupy(32, MAP_PRIVATE);
    if (getpid() == 2) prctl(PR_SET_DUMPABLE, 0);
    int pair[2];
    for (long held = 0; held < 24 * MIB; close(pair[1])) {
        REQUIRE(!pipe(pair));
        fcntl(pair[1], F_SETPIPE_SZ, MIB);
        held += fill_up(pair[1]);
    }
    sleep(2);
}

PROGRAM(hides_memory_in_pipes_in_transit) {
    int pair[2], carrier[2];
    occupy(32, MAP_PRIVATE);
    REQUIRE(!socketpair(AF_UNIX, SOCK_STREAM, 0, carrier));
    for (long held = 0; held < 24 * MIB; close(pair[0]), close(pair[1])) {
        REQUIRE(!pipe(pair));
        fcntl(pair[1], F_SETPIPE_SZ, MIB);
        held += fill_up(pair[1]);
        struct { struct cmsghdr header; int fd; } rights = {{CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS}, pair[0]};
        REQUIRE(sendmsg(carrier[0], &(struct msghdr){0, 0, &(struct iovec){block, 1}, 1, &rights, sizeof rights, 0}, 0) == 1);
    }
    sleep(2);
}

PROGRAM(hides_memory_in_message_queues) {
    struct { long type; char text[8000]; } message = {1, {0}};
    for (int i = 0; i < 12000; i++) REQUIRE(!msgsnd(msgget(1 + i / 2, IPC_CREAT | 0600), &message, sizeof message.text, 0));
    sleep(2);
}
PROGRAM(hides_memory_in_semaphores) { for (int i = 0; i < 96; i++) REQUIRE(semget(IPC_PRIVATE, 16000, 0600) >= 0); sleep(2); }

PROGRAM(reserves_a_gib_of_shared_memory) { fill(map_shared(1024, -1), 8); naps(); }
PROGRAM(shares_one_mapping_after_another) { for (int i = 0; i < 8; i++) { char *memory = map_shared(30, -1); fill(memory, 30), munmap(memory, 30 * MIB); } }
PROGRAM(shares_many_brief_mappings_near_its_limit) { occupy(44, MAP_PRIVATE); for (int i = 0; i < 4000; i++) { char *memory = map_shared(1, -1); memset(memory, 1, 64 << 10), munmap(memory, MIB); } }
PROGRAM(opens_200_empty_sockets_and_pipes) { for (int i = 0, pair[2]; i < 200; i++) REQUIRE(!socketpair(AF_UNIX, SOCK_STREAM, 0, pair) && !pipe(pair)); naps(); }

PROGRAM(keeps_400_sockets_whose_peers_are_closed) { for (int i = 0, pair[2]; i < 400; i++) REQUIRE(!socketpair(AF_UNIX, SOCK_STREAM, 0, pair) && !close(pair[0])); naps(); }

PROGRAM(maps_shared_memory_3000_times_under_a_timer) {
    REQUIRE(!sigaction(SIGALRM, &(struct sigaction){.sa_handler = catch}, NULL) && !ualarm(200, 200));
    for (int i = 0; i < 3000; i++) REQUIRE(map_shared(1, -1) != MAP_FAILED && !sigaction(SIGCHLD, &(struct sigaction){.sa_handler = catch}, NULL));
    ualarm(0, 0), naps();
}

static void make_garbage(void) {
    for (int i = 0; i < 30; i++) { char *memory = mmap(NULL, 8 * MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); fill(memory, 8), munmap(memory, 8 * MIB), usleep(10000); }
}

PROGRAM(shares_a_mib_and_makes_garbage) { fill(map_shared(1, -1), 1), make_garbage(); }
PROGRAM(reserves_shared_memory_and_makes_garbage) { fill(map_shared(1024, -1), 1), make_garbage(); }
PROGRAM(reserves_shared_memory_and_sleeps) { fill(map_shared(1024, -1), 8), sleep(2); }

PROGRAM(uses_a_memfd) {
    int kept = memfd_create("kept", 0), closed = memfd_create("closed", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    REQUIRE(!fcntl(closed, F_ADD_SEALS, F_SEAL_WRITE));
    REQUIRE(kept == 3 && !fcntl(kept, F_GETFD) && fcntl(closed, F_GETFD) == FD_CLOEXEC && !ftruncate(kept, 30 * MIB));
    fill(map_shared(30, kept), 30);
    REQUIRE(read(kept, block, 1) == 1 && block[0] == 1);
    naps();
}

PROGRAM(asks_for_a_tib) { char *volatile memory = malloc(MIB * MIB); fill(memory, 96); }
PROGRAM(asks_for_a_stack_of_a_tib) {
    pthread_t thread;
    pthread_attr_t large;
    REQUIRE(!pthread_attr_init(&large) && !pthread_attr_setstacksize(&large, MIB * MIB) && !pthread_create(&thread, &large, as_thread, holds_96_mib));
    pthread_join(thread, NULL);
}
PROGRAM(goes_on_without_a_tib) { free((char *volatile){malloc(MIB * MIB)}); }

static long descend(long depth) {
    volatile char frame[100] = {1};
    return depth ? descend(depth - 1) + frame[0] : 0;
}
PROGRAM(recurses_through_30_mib) { descend(250000); }
PROGRAM(recurses_through_120_mib) { descend(1000000); }
PROGRAM(naps_and_overflows_a_stack_of_48_mib) {
    pthread_attr_t attributes;
    pthread_t thread;
    naps();
    REQUIRE(!pthread_attr_init(&attributes) && !pthread_attr_setstacksize(&attributes, 48 * MIB));
    REQUIRE(!pthread_create(&thread, &attributes, (void *(*)(void *))recurses_through_120_mib, NULL));
    pthread_join(thread, NULL);
}
PROGRAM(naps_and_aborts_with_44_mib) { naps(); occupy(44, MAP_PRIVATE); abort(); }

PROGRAM(raises_its_stack_limit_and_recurses) { REQUIRE(!setrlimit(RLIMIT_STACK, &(struct rlimit){RLIM_INFINITY, RLIM_INFINITY})); recurses_through_30_mib(); }

PROGRAM(copies_its_input) { for (long count; (count = read(0, block, sizeof block)) > 0;) REQUIRE(write(1, block, count) == count); exit(0); }

PROGRAM(maps_its_input) {
    volatile char *input = mmap(NULL, input_size(), PROT_READ, MAP_PRIVATE, 0, 0);
    REQUIRE(input != MAP_FAILED);
    for (long at = input_size() - 1; at >= 0; at -= 4096) REQUIRE(input[at]);
    usleep(50000);
}

/* Processes */

static void detach_and_sleep(void) { setsid(); spawn(sleeps); }
PROGRAM(leaves_a_daemon_behind) { spawn(detach_and_sleep); await_children(); }
PROGRAM(needs_24_processes) { for (int i = 1; i < 24; i++) spawn(sleeps); sleep(1); }
PROGRAM(gets_exactly_5_threads) { int count = 1; while (count < 24 && !start_thread(sleeps)) count++; REQUIRE(count == 5); }

/* Input and output, against a limit of 4096 bytes */

PROGRAM(writes_4096_bytes) { memset(block, '\n', 4096); printf("ok"); fwrite(block, 1, 4094, stdout); exit(0); }
PROGRAM(writes_4097_bytes) { putchar('\n'); writes_4096_bytes(); }
PROGRAM(floods_whatever_happens) { signal(SIGPIPE, SIG_IGN); signal(SIGXFSZ, SIG_IGN); for (alarm(40);;) puts("ok"); }
PROGRAM(floods_stderr) { pour(2, 2 * MIB); }
PROGRAM(writes_a_large_file) { pour(creat("large", 0600), MIB); }
PROGRAM(writes_bytes_that_are_no_text) { printf("\xc3\x28\x1b[2J"); fprintf(stderr, "\xf0\x9f"); }
PROGRAM(fails_with_escape_codes) { fprintf(stderr, "\x1b]0;title\a\xc2\x9b last words"); exit(1); }

PROGRAM(reopens_stdin_and_stdout) {
    REQUIRE(input_size() == 3 && file_has("/dev/stdin", "in\n"));
    REQUIRE(freopen("/dev/stdout", "w", stdout) && freopen("/dev/stderr", "w", stderr));
}

/* What a program is given */

PROGRAM(inherits_nothing) {
    sigset_t blocked;
    struct sigaction action;
    for (int fd = 3; fd < 256; fd++) FAILS_WITH(fcntl(fd, F_GETFD), EBADF);
    REQUIRE(!sigprocmask(SIG_BLOCK, NULL, &blocked) && sigisemptyset(&blocked));
    for (int number = 1; number < 32; number++) REQUIRE(!sigaction(number, NULL, &action) && action.sa_handler == SIG_DFL);
    REQUIRE(!strcmp(getenv("LANG"), "C.UTF-8") && getenv("PATH") && getenv("HOME") && getenv("TMPDIR") && !environ[4]);
    REQUIRE(file_has("/proc/self/oom_score_adj", "1000"));
}

static int limited(int resource, rlim_t soft, rlim_t hard) {
    struct rlimit limit;
    return !getrlimit(resource, &limit) && limit.rlim_cur == soft && limit.rlim_max == hard;
}

PROGRAM(has_its_rlimits) {
    REQUIRE(limited(RLIMIT_CPU, 4, 5) && limited(RLIMIT_FSIZE, 4097, 4097) && limited(RLIMIT_NOFILE, 20, 20));
    REQUIRE(limited(RLIMIT_STACK, 960 * MIB, RLIM_INFINITY) && limited(RLIMIT_AS, RLIM_INFINITY, RLIM_INFINITY));
    REQUIRE(limited(RLIMIT_CORE, 1, 1) || limited(RLIMIT_CORE, 0, 0));
}

PROGRAM(has_no_privileges) {
    const char *status = "/proc/self/status";
    REQUIRE(getuid() && geteuid() && getgid() && prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1);
    REQUIRE(file_has(status, "CapPrm:\t0000000000000000") && file_has(status, "CapEff:\t0000000000000000"));
    REQUIRE(file_has(status, "CapBnd:\t0000000000000000") && file_has(status, "CapAmb:\t0000000000000000"));
}

PROGRAM(sees_nothing_of_the_host) {
    const char *absent[] = {"/etc/shadow", "/etc/hostname", "/usr/bin", "/usr/share", "/var", "/home", "/root", "/run", "/sys", "/proc/1", "/proc/sys"};
    for (unsigned i = 0; i < sizeof absent / sizeof *absent; i++) FAILS_WITH(access(absent[i], F_OK), ENOENT);
    FAILS_WITH(mkdir("/new", 0700), EROFS);
    FAILS_WITH(mkdir("/program/new", 0700), EROFS);
    REQUIRE(file_has("/etc/passwd", "\nprogram:") && !file_has("/etc/passwd", "nobody"));
    REQUIRE(getpid() == 2 && !gethostname(block, 64) && !strcmp(block, "judge"));
}

PROGRAM(has_no_network) {
    /* Connecting a datagram socket only looks for a route, and sends nothing. */
    struct sockaddr_in loopback = {AF_INET, htons(9), {htonl(INADDR_LOOPBACK)}, {0}};
    FAILS_WITH(connect(socket(AF_INET, SOCK_DGRAM, 0), (void *)&loopback, sizeof loopback), ENETUNREACH);
    FAILS_WITH(socket(AF_VSOCK, SOCK_STREAM, 0), ENOSYS);
}

PROGRAM(is_refused_what_namespaces_share) {
    struct rlimit limit;
    FAILS_WITH(syscall(SYS_keyctl, 0, 0, 0), ENOSYS);
    FAILS_WITH(syscall(SYS_io_uring_setup, 0, NULL), ENOSYS);
    FAILS_WITH(syscall(SYS_clone3, NULL, 0), ENOSYS);
    FAILS_WITH(syscall(SYS_clone, CLONE_NEWUSER | CLONE_FS, 0, 0, 0, 0), ENOSYS);
    FAILS_WITH(unshare(CLONE_NEWUSER), ENOSYS);
    FAILS_WITH(syscall(SYS_vmsplice, 1, 0, 0, 0), ENOSYS);
    FAILS_WITH(syscall(SYS_process_vm_readv, 1, 0, 0, 0, 0, 0), ENOSYS);
    FAILS_WITH(syscall(SYS_clone, CLONE_UNTRACED | CLONE_SIGHAND, 0, 0, 0, 0), ENOSYS);
    FAILS_WITH(prlimit(1, RLIMIT_CPU, NULL, &limit), ENOSYS);
    /* Those that its launcher may make. */
    long calls[] = {SYS_mount, SYS_umount2, SYS_pivot_root, SYS_fsopen, SYS_fsconfig, SYS_fsmount, SYS_move_mount, SYS_open_tree,
                    SYS_mount_setattr, SYS_setns, SYS_kcmp, SYS_ptrace, SYS_setgroups, SYS_capset, SYS_seccomp};
    for (unsigned i = 0; i < sizeof calls / sizeof *calls; i++) FAILS_WITH(syscall(calls[i], 0, 0, 0, 0, 0), ENOSYS);
}

PROGRAM(asks_to_be_scheduled_otherwise_in_vain) {
    cpu_set_t before, only, after;
    CPU_ZERO(&only);
    CPU_SET(sched_getcpu(), &only);
    REQUIRE(!sched_getaffinity(0, sizeof before, &before) && !sched_setaffinity(0, sizeof only, &only));
    REQUIRE(!sched_getaffinity(0, sizeof after, &after) && CPU_EQUAL(&before, &after));
    int priority = getpriority(PRIO_PROCESS, 0);
    REQUIRE(!setpriority(PRIO_PROCESS, 0, 19) && getpriority(PRIO_PROCESS, 0) == priority);
    REQUIRE(!pthread_setschedparam(pthread_self(), SCHED_IDLE, &(struct sched_param){0}) && sched_getscheduler(0) == SCHED_OTHER);
}

PROGRAM(makes_the_calls_of_an_ordinary_program) {
    struct rlimit limit;
    int file = creat("file", 0600);
    REQUIRE(setlocale(LC_ALL, "") && MB_CUR_MAX > 1);
    REQUIRE(listxattr("file", block, sizeof block) >= 0 && !syncfs(file) && !prlimit(getpid(), RLIMIT_CPU, NULL, &limit));
    FAILS_WITH(setxattr("file", "user.a", "", 0, 0), EOPNOTSUPP);
    REQUIRE(!fallocate(file, 0, 0, 8192) && !fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, 4096));
    FAILS_WITH(fallocate(file, FALLOC_FL_KEEP_SIZE, 0, 8192), EOPNOTSUPP);
    REQUIRE(!syscall(SYS_pidfd_send_signal, syscall(SYS_pidfd_open, getpid(), 0), 0, NULL, 0) && !munlockall());
    REQUIRE(msgget(IPC_PRIVATE, 0600) >= 0 && !sched_rr_get_interval(0, &(struct timespec){0}));
    FAILS_WITH(chroot("."), EPERM);
}

PROGRAM(cannot_change_its_input) {
    FAILS_WITH(write(0, "x", 1), EBADF);
    FAILS_WITH(fchmod(0, 0666), EROFS);
    REQUIRE(open("/dev/stdin", O_WRONLY) == -1);
}

PROGRAM(finds_no_earlier_case) {
    const char *traces[] = {"trace", "/tmp/trace", "/dev/shm/trace"};
    for (unsigned i = 0; i < sizeof traces / sizeof *traces; i++) REQUIRE(!mkdir(traces[i], 0));
    REQUIRE(shmget(1, 4096, IPC_CREAT | IPC_EXCL | 0600) >= 0 && msgget(1, IPC_CREAT | IPC_EXCL | 0600) >= 0);
}

PROGRAM(locks_its_own_folder) { REQUIRE(!mkdir("a", 0700) && !mkdir("a/b", 0700) && !chmod("a", 0)); }

/* Not for judging: these start their arguments under a filter, as container runtimes do. */

static char **arguments;

static void start_filtered(unsigned call, unsigned answer, unsigned flags) {
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, answer),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof steps / sizeof *steps, steps};
    REQUIRE(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    int listener = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &filter);
    REQUIRE(listener >= 0 && (!flags || !fcntl(listener, F_SETFD, 0)));
    REQUIRE(!execvp(arguments[0], arguments));
}

PROGRAM(filters_clone3) { start_filtered(SYS_clone3, SECCOMP_RET_ERRNO | ENOSYS, 0); }
PROGRAM(filters_pivot_root) { start_filtered(SYS_pivot_root, SECCOMP_RET_ERRNO | EPERM, 0); }
PROGRAM(filters_ptrace) { start_filtered(SYS_ptrace, SECCOMP_RET_ERRNO | EPERM, 0); }
PROGRAM(takes_the_only_listener) { start_filtered(SYS_reboot, SECCOMP_RET_USER_NOTIF, SECCOMP_FILTER_FLAG_NEW_LISTENER); }

int main(int count, char **words) {
    arguments = words + 1;
    REQUIRE(chosen);
    chosen();
    puts("ok");
}
