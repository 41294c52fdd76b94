// Prints to stderr which sandbox it is in, and everything in it that an earlier case could have changed. Then it makes
// the change that its input names.
#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <mqueue.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static char trace[32];

static int is(const char *name) { return strcmp(trace, name) == 0; }

// This must change nothing, so it does not list the folder.
static void describe(const char *path) {
    struct stat it;
    int folder = open(path, O_RDONLY), flags = 0;
    uint64_t hint = 0;
    struct flock lock = {.l_type = F_WRLCK};
    fstat(folder, &it);
    fcntl(folder, F_OFD_GETLK, &lock);
    ioctl(folder, FS_IOC_GETFLAGS, &flags);
    fcntl(folder, F_GET_RW_HINT, &hint);
    fprintf(stderr, "%s %o %ld %d %d %d %d\n", path, it.st_mode, it.st_size, it.st_mtime == 7, flags, (int)hint, lock.l_type);
}

// Locks the working directory, and leaves that descriptor inside a pair of sockets that keep each other open.
static void lock_in_flight(void) {
    int sent[3] = {0, 0, open("/box", O_RDONLY)};
    char space[CMSG_SPACE(sizeof sent)] = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){"x", 1}, .msg_iovlen = 1};
    fcntl(sent[2], F_OFD_SETLK, &(struct flock){.l_type = F_RDLCK});
    socketpair(AF_UNIX, SOCK_STREAM, 0, sent);
    message.msg_control = space, message.msg_controllen = sizeof space;
    *CMSG_FIRSTHDR(&message) = (struct cmsghdr){CMSG_LEN(sizeof sent), SOL_SOCKET, SCM_RIGHTS};
    memcpy(CMSG_DATA(CMSG_FIRSTHDR(&message)), sent, sizeof sent);
    sendmsg(sent[0], &message, 0);
}

int main(void) {
    struct stat box;
    struct shmid_ds segment;
    struct msqid_ds queue;
    uint64_t hint = 2;
    int flags = FS_NOATIME_FL;
    if (scanf("%31s", trace) != 1) return 1;
    // The kernel uses the numbers of namespaces and devices again, so the time tells two sandboxes apart.
    stat("/box", &box);
    fprintf(stderr, "%lu %ld.%ld\n", box.st_dev, box.st_ctim.tv_sec, box.st_ctim.tv_nsec);

    describe("/box"), describe("/tmp"), describe("/dev/shm");
    fprintf(stderr, "pid %d, others %d\n", getpid(), kill(-1, 0));
    fprintf(stderr, "%d %d\n", shmctl(0, SHM_STAT, &segment), msgctl(0, MSG_STAT, &queue));
    fprintf(stderr, "%d %d\n", semctl(0, 0, GETVAL), mq_unlink("/queue"));
    fprintf(stderr, "%d\n", unshare(CLONE_NEWUSER) ? errno : 0);

    if (is("file")) creat("/dev/shm/left", 0600);
    if (is("unnamed_file")) open("/tmp", O_TMPFILE | O_RDWR, 0600);
    if (is("removed_file")) creat("left", 0600), unlink("left");
    if (is("memory_file")) memfd_create("left", 0);
    if (is("mode")) chmod("/tmp", 0711);
    if (is("times")) utimensat(AT_FDCWD, "/box", (struct timespec[]){{7, 0}, {7, 0}}, 0);
    if (is("flags")) ioctl(open("/box", O_RDONLY), FS_IOC_SETFLAGS, &flags);
    if (is("hint")) fcntl(open("/box", O_RDONLY), F_SET_RW_HINT, &hint);
    if (is("lock_in_flight")) lock_in_flight();
    if (is("segment")) shmget(1, 4096, IPC_CREAT | 0600);
    if (is("queue")) msgget(1, IPC_CREAT | 0600);
    if (is("semaphore")) semget(1, 1, IPC_CREAT | 0600);
    if (is("message_queue")) mq_open("/queue", O_CREAT | O_RDWR, 0600, NULL);
    if (is("removed_segment")) {
        // A later segment would get another id.
        int id = shmget(IPC_PRIVATE, 4096, 0600);
        shmctl(id, IPC_RMID, NULL);
        if (id != 0) return 1;
    }
    for (int count = 0; is("forks") && count < 3; count++) {
        int child = fork();
        if (child == 0) _exit(0);
        if (wait(NULL) != 3 + count) return 1;
    }
    if (is("orphan") && fork() == 0) setsid(), sleep(60);
    // Init may make these calls with a key in their last argument, and a program has none.
    for (long key = -1; is("key") && key < 2; key++) {
        if (syscall(SYS_clone3, 0L, 0L, 0L, 0L, 0L, key) != -1 || errno != ENOSYS) return 1;
        if (syscall(SYS_setgroups, 0L, 0L, 0L, 0L, 0L, key) != -1 || errno != ENOSYS) return 1;
    }
    return 0;
}
