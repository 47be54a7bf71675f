/* Preloaded into a process, this writes to $SPY_LOG each call on a file whose name is a number, and
 * each touch of a mapping of one. A stat of the file "0" starts the log, and the next one stops it. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/io_uring.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#define REAL(name, ...) ((long (*)())dlsym(RTLD_NEXT, #name))(__VA_ARGS__)
#define SAY(...) (on ? dprintf(out, __VA_ARGS__) : 0)
#define MOST 1024
#define ALLOCATED (77 << 10) /* The size that tells a scenario's memory from any other. */

static int on, out, file_of[MOST]; /* One more than the file's number, or 0. */
static struct { char *start; long size; int file; } maps[MOST];
static char *open_page;
static struct io_uring_sqe *entries[MOST]; /* Each ring has one. */

static int number(const char *path) {
	const char *name = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
	return *name && strspn(name, "0123456789") == strlen(name) ? atoi(name) + 1 : 0;
}
static int file(int fd) { return fd >= 0 && fd < MOST ? file_of[fd] : 0; }
static int map_at(char *address) {
	for (int i = 0; i < MOST; i++)
		if (maps[i].start && address >= maps[i].start && address < maps[i].start + maps[i].size) return i;
	return -1;
}

/* Only the page touched last is readable, so that a touch of any other is seen. */
static void touched(int signal, siginfo_t *info, void *context) {
	int i = map_at(info->si_addr);
	if (i < 0) abort();
	SAY("touch %d %ld\n", maps[i].file, (char *)info->si_addr - maps[i].start);
	if (open_page) mprotect(open_page, 1, PROT_NONE);
	mprotect(open_page = (char *)((long)info->si_addr & -(long)getpagesize()), 1, PROT_READ);
}

int stat(const char *path, struct stat *result) {
	if (number(path) == 1) {
		out = out ?: REAL(open, getenv("SPY_LOG"), O_WRONLY | O_CREAT | O_APPEND, 0600);
		sigaction(SIGSEGV, &(struct sigaction){ .sa_sigaction = touched, .sa_flags = SA_SIGINFO }, NULL);
		SAY("end\n"), on = !on;
	} else if (number(path)) SAY("stat %d\n", number(path));
	return fstatat(AT_FDCWD, path, result, 0);
}
int open(const char *path, int flags, ...) {
	int fd = syscall(SYS_openat, AT_FDCWD, path, flags, 0600);
	if (fd >= 0 && fd < MOST && (file_of[fd] = number(path))) SAY("open %d %d\n", file(fd), flags & (O_ACCMODE | O_NOATIME));
	return fd;
}
int close(int fd) {
	if (file(fd)) SAY("close %d\n", file(fd)), file_of[fd] = 0;
	return syscall(SYS_close, fd);
}
ssize_t read(int fd, void *to, size_t n) {
	if (file(fd)) SAY("read %d %ld %zu\n", file(fd), lseek(fd, 0, SEEK_CUR), n);
	return syscall(SYS_read, fd, to, n);
}
ssize_t pread(int fd, void *to, size_t n, off_t at) {
	if (file(fd)) SAY("%s %d %ld %zu\n", fcntl(fd, F_GETFL) & O_DIRECT ? "direct" : "pread", file(fd), at, n);
	return syscall(SYS_pread64, fd, to, n, at);
}
ssize_t pwrite(int fd, const void *from, size_t n, off_t at) {
	if (file(fd)) SAY("pwrite %d %ld %zu\n", file(fd), at, n);
	return syscall(SYS_pwrite64, fd, from, n, at);
}
/* The flags are only logged, so that the test runs on any kernel. */
ssize_t preadv2(int fd, const struct iovec *to, int parts, off_t at, int flags) {
	SAY("preadv2 %d %ld %zu %d %d\n", file(fd), at, to->iov_len, parts, flags);
	return preadv(fd, to, parts, at);
}
ssize_t pwritev2(int fd, const struct iovec *from, int parts, off_t at, int flags) {
	SAY("pwritev2 %d %ld %zu %d %d\n", file(fd), at, from->iov_len, parts, flags);
	return pwritev(fd, from, parts, at);
}
long syscall(long number, ...) {
	va_list list;
	long a[6];
	va_start(list, number);
	for (int i = 0; i < 6; i++) a[i] = va_arg(list, long);
	va_end(list);
	struct io_uring_sqe *e = number == SYS_io_uring_enter ? entries[(int)a[0]] : NULL;
	if (e) SAY("uring %d %d %llu %u\n", e->opcode, file(e->fd), e->off, e->len);
	static long (*real)();
	if (!real) real = dlsym(RTLD_NEXT, "syscall");
	return real(number, a[0], a[1], a[2], a[3], a[4], a[5]);
}
/* Each thread ends before the next begins, so that the log has one order. */
static struct { void *(*start)(void *); sem_t ended; } turn;
static void *take_turn(void *argument) { void *result = turn.start(argument); sem_post(&turn.ended); return result; }
int pthread_create(pthread_t *id, const pthread_attr_t *how, void *(*start)(void *), void *argument) {
	if (!on) return REAL(pthread_create, id, how, start, argument);
	SAY("thread\n"), turn.start = start, sem_init(&turn.ended, 0, 0);
	return (int)REAL(pthread_create, id, how, take_turn, argument) ?: sem_wait(&turn.ended);
}
ssize_t sendfile(int to, int fd, off_t *at, size_t n) {
	SAY("sendfile %d %ld %zu %s\n", file(fd), *at, n, fcntl(to, F_GETFL) & O_NONBLOCK ? "nonblocking" : "blocking");
	return syscall(SYS_sendfile, to, fd, at, n);
}
/* These files need not outlast a crash, so the test does not wait for the disk's own cache. */
int fsync(int fd) {
	SAY("fsync %d\n", file(fd));
	return sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER);
}
int posix_fadvise(int fd, off_t at, off_t n, int advice) {
	SAY("fadvise %d %ld %ld %d\n", file(fd), at, n, advice);
	return REAL(posix_fadvise, fd, at, n, advice);
}
void *mmap(void *hint, size_t n, int protection, int flags, int fd, off_t at) {
	char *start = (char *)syscall(SYS_mmap, hint, n, file(fd) ? PROT_NONE : protection, flags, fd, at);
	if (fd >= 0 && fd < MOST && at == IORING_OFF_SQES) entries[fd] = (void *)start;
	if (fd < 0 && n == ALLOCATED) SAY("allocate %d %d\n", protection, flags);
	if (!file(fd)) return start;
	SAY("mmap %d %ld %zu %d %d\n", file(fd), at, n, protection, flags);
	int i = 0;
	while (maps[i].start) i++;
	maps[i].start = start, maps[i].size = n, maps[i].file = file(fd);
	return start;
}
int munmap(void *start, size_t n) {
	int i = map_at(start);
	if (i < 0 && n == ALLOCATED) SAY("release %d %d\n", ((char *)start)[4096], ((char *)start)[76 << 10]);
	if (i >= 0 && open_page && map_at(open_page) == i) open_page = NULL;
	if (i >= 0) SAY("munmap %d %zu\n", maps[i].file, n), maps[i].start = NULL;
	return syscall(SYS_munmap, start, n);
}
int madvise(void *start, size_t n, int advice) {
	int i = map_at(start);
	if (i >= 0) SAY("madvise %d %ld %zu %d\n", maps[i].file, (char *)start - maps[i].start, n, advice);
	return syscall(SYS_madvise, start, n, advice);
}
/* The numbered files are never cached, and the cache holds 8 MiB of any other. */
int mincore(void *start, size_t n, unsigned char *in) {
	int i = map_at(start);
	if (i >= 0) SAY("mincore %d %ld %zu\n", maps[i].file, (char *)start - maps[i].start, n);
	for (long page = 0; page * getpagesize() < n; page++) in[page] = i < 0 && page * getpagesize() < 8 << 20;
	return 0;
}
/* Every counted step costs the same, so that both sides make the same number of tries. */
int getrusage(__rusage_who_t who, struct rusage *usage) {
	static long calls;
	SAY("count\n");
	*usage = (struct rusage){ .ru_majflt = ++calls };
	return 0;
}

/* Rust calls these by their other names. */
#define ALIAS(name) __asm__(".globl " #name "64\n.set " #name "64, " #name);
ALIAS(open) ALIAS(pread) ALIAS(pwrite) ALIAS(stat) ALIAS(mmap) ALIAS(sendfile) ALIAS(posix_fadvise)
