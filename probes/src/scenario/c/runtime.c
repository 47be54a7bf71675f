/* The parts of a reproducer. Each begins with a line that names it, and any system that it is for. */
//: base
#define _GNU_SOURCE
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>
//: cgroups
#include <errno.h>
//: refaults
#include <string.h>
//: send
#include <sys/socket.h>
//: send Linux
#include <sys/sendfile.h>
//: threads
#include <pthread.h>
//: uncached
#include <sys/uio.h>
//: uring-read
#include <linux/io_uring.h>
#include <sys/syscall.h>
//: disk-stat Linux
#include <sys/sysmacros.h>
//: disk FreeBSD
#include <sys/devicestat.h>
#include <sys/sysctl.h>
//: base

#define KiB 1024L
#define MiB (1024 * KiB)
#define MUST(call) ({ long result = (long)(call); if (result == -1) err(2, "%s", #call); result; })

static struct file { char name[24]; long size, hole; int fd; char *map; } files[@FILES@], *last = files;
static struct group { struct file *first; long count, turn, keep; unsigned long seed; } @GROUPS@;
static char _Alignas(4096) buffer[@BUFFER@], folder[] = "repro.XXXXXX";

//: base Linux
static int fd(struct file *f) { return f->fd ?: (f->fd = MUST(open(f->name, O_RDWR | O_NOATIME))); }
//: base FreeBSD
static int fd(struct file *f) { return f->fd ?: (f->fd = MUST(open(f->name, O_RDWR))); }
//: base
static char *new_map(struct file *f) { return (char *)MUST(mmap(0, f->size, PROT_READ, MAP_SHARED, fd(f), 0)); }
//: map
static char *map(struct file *f) { return f->map ?: (f->map = new_map(f)); }
//: base
static void shut(struct file *f) {
	if (f->map) munmap(f->map, f->size), f->map = NULL;
	if (f->fd) close(f->fd), f->fd = 0;
}

static long cached(struct file *f) { /* Counts a file's pages in the cache, without using them. */
//: base Linux
	char *start = new_map(f);
//: base FreeBSD
	char *start = (char *)MUST(mmap(0, f->size, PROT_READ, MAP_SHARED | MAP_PREFAULT_READ, fd(f), 0));
//: base
	long sum = 0, pages = howmany(f->size - f->hole, getpagesize());
	char in[pages];
	MUST(mincore(start + f->hole, f->size - f->hole, (void *)in)); munmap(start, f->size);
	while (pages--) sum += in[pages] & 1;
	return sum;
}

static void grow(struct file *f, long size) { /* Writes past the cache. */
	int out = MUST(open(f->name, O_WRONLY | O_CREAT | O_DIRECT, 0600));
	while (f->size < size)
		f->size += MUST(pwrite(out, buffer, MIN(256 * KiB, roundup(size - f->size, 4096)), f->size));
	if (f->size > size) MUST(ftruncate(out, f->size = size));
	close(out);
}
static void make(struct group *g, long count, long size, long hole) {
	if (count >= files + sizeof files / sizeof *files - last) errx(2, "too many files; use a smaller cache");
	for (g->first = last; g->count < MAX(count, 1); g->count++)
		sprintf(last->name, "%d", (int)(last - files)), last->size = last->hole = hole, grow(last++, hole + size);
}
//: twin
static void twin(struct group *g, struct group *of) { /* The same files, to be opened a second time. */
	if (of->count >= files + sizeof files / sizeof *files - last) errx(2, "too many files; use a smaller cache");
	for (g->first = last; g->count < of->count; ) *last++ = of->first[g->count++];
}
//: base

static void evict(struct file *f) {
	if (f->map) madvise(f->map, f->size, MADV_DONTNEED);
	posix_fadvise(fd(f), 0, 0, POSIX_FADV_DONTNEED);
//: base FreeBSD
	char *start = new_map(f); /* The advice only ages pages. Invalidating frees them. */
	msync(start, f->size, MS_INVALIDATE), munmap(start, f->size);
//: base
}
static void restart(struct group *g, unsigned long seed) { /* Evicts a group's files, and checks that they went. */
	*g = (struct group){ g->first, g->count, .seed = seed };
	for (struct file *f = g->first; f < g->first + g->count && f->size; shut(f++))
		for (int tries = 0; shut(f), evict(f), cached(f); usleep(tries++ * 1000))
			if (fsync(fd(f)) || tries > 40) errx(2, "files cannot be evicted; use a folder on a disk");
}
static void clean_up(void) { while (last-- > files) unlink(last->name); if (!chdir("..")) rmdir(folder); }
//: cache

static long cache; /* The most that the cache holds of a growing file once eviction has begun. */
static void measure_cache(void) {
	struct file *f = last++;
	for (*f = (struct file){ "filler" }; f->size <= (cache ? 2 * cache : 1536 * MiB); ) {
		for (grow(f, f->size + 2 * MiB); MUST(read(fd(f), buffer, 256 * KiB)); ) continue;
		long held = cached(f) * getpagesize();
		if (held < f->size) cache = MAX(cache, held);
	}
	if (cache < 8 * MiB || cache > 1536 * MiB) errx(2, "limit memory, so that the cache holds 8 MiB to 1.5 GiB");
	shut(f), unlink(f->name), f->size = 0, last--, cache -= cache % (400 * KiB);
}
//: base

//: dice
static long below(struct group *g, long n) { return ((g->seed = g->seed * 6364136223846793005UL + 1) >> 24) % n; }
//: forward
static long forward(struct group *g, long turn, long n) { return turn % n; }
//: backward
static long backward(struct group *g, long turn, long n) { return n - 1 - turn % n; }
//: random
static long at_random(struct group *g, long turn, long n) { return below(g, n); }
//: zipf
static long zipf(struct group *g, long turn, long n) { /* Rank r has a chance in proportion to 1/r. */
	for (;;) {
		long octave = 1L << below(g, 64 - __builtin_clzl(n)), rank = octave + below(g, octave);
		if (rank <= n && below(g, rank) < octave) return rank - 1;
	}
}
//: base
/* EACH sets f to the next n files of a group in turn, and closes each unless the group is kept. */
#define EACH(f, g, n, order) for (long left = MAX(n, 1); left--; ) \
	for (struct file *f = g.first + order(&g, g.turn++, g.count); f; f = g.keep ? NULL : (shut(f), NULL))
//: sweep

/* SWEEP makes a call of one block at each stride of a span of the file. */
struct sweep { long block, from, span, stride, calls, (*order)(struct group *, long, long); };
#define SWEEP(call, g, f, ...) sweep(call, &g, f, (struct sweep){ __VA_ARGS__ })
static void sweep(void (*call)(struct file *, long, long), struct group *g, struct file *f, struct sweep s) {
	long from = f->hole + s.from, end = s.span ? MIN(f->size, from + s.span) : f->size, stride = s.stride ?: s.block;
	for (long turn = 0, places = howmany(end - from, stride); places > 0 && turn < (s.calls ?: places); turn++) {
		long at = from + stride * (s.order ?: forward)(g, turn, places);
		call(f, at, MIN(s.block, end - at));
	}
}
//: part
static void advise_part(int is_mapped, struct file *f, long from, long span, int advice) {
	long end = span ? MIN(f->size, f->hole + from + span) : f->size, at = (f->hole + from) / getpagesize() * getpagesize();
	if (f->hole + from < end) is_mapped ? MUST(madvise(map(f) + at, end - at, advice)) : posix_fadvise(fd(f), at, end - at, advice);
}
//: read
static void do_read(struct file *f, long at, long n) { lseek(fd(f), at, SEEK_SET); MUST(read(fd(f), buffer, n)); }
//: pread
static void do_pread(struct file *f, long at, long n) { MUST(pread(fd(f), buffer, n, at)); }
//: write
static void do_write(struct file *f, long at, long n) { MUST(pwrite(fd(f), buffer, n, at)); }
//: pread-direct
static void do_pread_direct(struct file *f, long at, long n) { /* It reads whole pages. */
	int flags = fcntl(fd(f), F_GETFL); MUST(fcntl(fd(f), F_SETFL, flags | O_DIRECT));
	MUST(pread(fd(f), buffer, roundup(at % 4096 + n, 4096), at - at % 4096)); fcntl(fd(f), F_SETFL, flags);
}
//: uncached
#ifndef RWF_DONTCACHE
#define RWF_DONTCACHE 0x80
#endif
//: pread-dontcache
static void do_pread_dontcache(struct file *f, long at, long n) { struct iovec v = { buffer, n }; MUST(preadv2(fd(f), &v, 1, at, RWF_DONTCACHE)); }
//: write-dontcache
static void do_write_dontcache(struct file *f, long at, long n) { struct iovec v = { buffer, n }; MUST(pwritev2(fd(f), &v, 1, at, RWF_DONTCACHE)); }
//: thread-number
static __thread int thread; /* The first thread is 0. */
//: uring-read
static struct ring { int fd; char *queues; struct io_uring_sqe *entry; struct io_uring_params layout; } rings[@THREADS@];
static void do_uring_read(struct file *f, long at, long n) {
	struct ring *r = rings + thread;
	if (!r->fd) {
		r->fd = MUST(syscall(SYS_io_uring_setup, 1, &r->layout));
		r->queues = (char *)MUST(mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, r->fd, IORING_OFF_SQ_RING));
		r->entry = (void *)MUST(mmap(0, sizeof *r->entry, PROT_READ | PROT_WRITE, MAP_SHARED, r->fd, IORING_OFF_SQES));
	}
	*r->entry = (struct io_uring_sqe){ .opcode = IORING_OP_READ, .fd = fd(f), .addr = (long)buffer, .len = n, .off = at };
	__sync_fetch_and_add((unsigned *)(r->queues + r->layout.sq_off.tail), 1);
	MUST(syscall(SYS_io_uring_enter, r->fd, 1, 1, IORING_ENTER_GETEVENTS, 0L, 0L));
	unsigned done = __sync_fetch_and_add((unsigned *)(r->queues + r->layout.cq_off.head), 1) % r->layout.cq_entries;
	if (((struct io_uring_cqe *)(r->queues + r->layout.cq_off.cqes))[done].res < 0) errx(2, "a read by io_uring failed");
}
//: touch
static void do_touch(struct file *f, long at, long n) { for (long i = 0; i < n; i += 4096) ((volatile char *)map(f))[at + i]; }
//: send Linux
static long send_some(int to, struct file *f, off_t at, long n) { return MUST(sendfile(to, fd(f), &at, n)); }
//: send FreeBSD
static off_t sent; /* A call that is cut short also reports an error, so only this tells a failure. */
static long send_some(int to, struct file *f, off_t at, long n) { sent = 0, sendfile(fd(f), to, at, n, NULL, &sent, 0); return MUST(sent ?: -1); }
//: sendfile
static int wide[2]; /* A child empties this socket. */
static void do_sendfile(struct file *f, long at, long n) { for (long end = at + n; at < end; ) at += send_some(wide[0], f, at, end - at); }
//: sendfile-nonblocking
static int narrows[@THREADS@][2]; /* These sockets are small, so sends are cut short. They are emptied after each. */
static void do_sendfile_nonblocking(struct file *f, long at, long n) {
	int *narrow = narrows[thread];
	if (!*narrow) MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, narrow)), fcntl(*narrow, F_SETFL, O_NONBLOCK), setsockopt(*narrow, SOL_SOCKET, SO_SNDBUF, &(int){ 16 * KiB }, sizeof(int));
	for (long end = at + n, held; at < end; )
		for (at += held = send_some(narrow[0], f, at, end - at); held; ) held -= MUST(read(narrow[1], buffer, MIN(held, 64 * KiB)));
}
//: allocate

static struct memory { struct memory *earlier; long size; } *memory;
static void allocate(long size) {
	struct memory *m = (void *)MUST(mmap(0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0));
	for (long i = 0; i < size; i += 4096) ((volatile char *)m)[i] = 1;
	m->size = size, m->earlier = __atomic_exchange_n(&memory, m, __ATOMIC_SEQ_CST);
}
//: release
static void release(void) { for (struct memory *m; (m = memory); munmap(m, m->size)) memory = m->earlier; }
//: threads

/* PARALLEL runs each function in a thread of its own, and waits for them all. */
struct task { void (*steps)(int, long); int role, number; long round; pthread_t id; };
#define PARALLEL(round, ...) parallel(role, round, (struct task[]){ __VA_ARGS__, { NULL } })
static void *start(void *task) { struct task *t = task; thread = t->number, t->steps(t->role, t->round); return NULL; }
static void parallel(int role, long round, struct task *all) {
	for (struct task *t = all; t->steps; t++)
		if (*t = (struct task){ t->steps, role, t - all + 1, round }, pthread_create(&t->id, NULL, start, t)) errx(2, "no thread");
	for (struct task *t = all; t->steps; t++) pthread_join(t->id, NULL);
}
//: cgroups

#define CGROUP "/sys/fs/cgroup/"
static void tell(const char *path, const char *format, long value) {
	int to = MUST(open(path, O_WRONLY));
	if (dprintf(to, format, value) < 0 && errno != EAGAIN) err(2, "%s", path);
	close(to);
}
//: base

//: usage
static struct rusage usage(void) { struct rusage u; getrusage(RUSAGE_SELF, &u); return u; }
//: disk-stat Linux
static void disk_stat(const char *format, double *requests, double *kib) {
	struct stat s; char path[64]; FILE *in;
	stat(".", &s), sprintf(path, "/sys/dev/block/%u:%u/stat", major(s.st_dev), minor(s.st_dev));
	if (!(in = fopen(path, "r")) || fscanf(in, format, requests, kib) != 2) errx(2, "no disk to count on; use ext4 or XFS");
	fclose(in), *kib /= 2;
}
//: disk Linux
static void disk_reads(double *requests, double *kib) { usleep(100000), disk_stat("%lf %*s %lf", requests, kib); } /* Read-ahead lands first. */
//: pages-written
static double before; /* The disk counts everyone's writes, so keep it idle. They count from the first counted step on. */
static double written(void) { double n, kib; sync(), disk_stat("%*s %*s %*s %*s %lf %*s %lf", &n, &kib); return kib * KiB / getpagesize(); }
static void meter(int sign) { before = before ?: written(); }
//: disk FreeBSD
static void disk_reads(double *requests, double *kib) { /* It first lets read-ahead land. */
	static struct { long generation; struct devstat devices[512]; } all; size_t size = sizeof all;
	usleep(100000); MUST(sysctlbyname("kern.devstat.all", &all, &size, NULL, 0)); *requests = *kib = 0;
	for (struct devstat *d = all.devices; (char *)(d + 1) <= (char *)&all + size; d++)
		if (d->unit_number >= 0) *requests += d->operations[DEVSTAT_READ], *kib += d->bytes[DEVSTAT_READ] / 1024.0;
}
//: disk Linux
static double requests, kib, own; /* The disk's counts hold only if its KiB are this process's. */
static void meter(int sign) { double r, k; disk_reads(&r, &k), requests += sign * r, kib += sign * k, own += sign * usage().ru_inblock / 2.0; }
#define SPOILT (kib > own * 1.05 + 64)
//: disk FreeBSD
static double requests, kib, own; /* The disks' counts hold only if their requests are this process's. */
static void meter(int sign) { double r, k; disk_reads(&r, &k), requests += sign * r, kib += sign * k, own += sign * usage().ru_inblock; }
#define SPOILT (requests > own * 1.05 + 4)
//: own-pages
static double total; /* Linux counts what a process reads in blocks of 512 bytes. */
static void meter(int sign) { total += sign * usage().ru_inblock * 512.0 / getpagesize(); }
//: landed-pages
static double total; /* Linux counts what a process reads in blocks of 512 bytes. The pause lets read-ahead land. */
static void meter(int sign) { usleep(50000), total += sign * usage().ru_inblock * 512.0 / getpagesize(); }
//: own-requests
static double total;
static void meter(int sign) { total += sign * usage().ru_inblock; }
//: major-faults
static double total;
static void meter(int sign) { total += sign * usage().ru_majflt; }
//: faults
static double total;
static void meter(int sign) { struct rusage u = usage(); total += sign * (u.ru_minflt + u.ru_majflt); }
//: refaults
static double total; /* The kernel counts these for the whole system, so keep it idle. */
static void meter(int sign) {
	FILE *in = fopen("/proc/vmstat", "r");
	char key[64];
	for (double n; in && fscanf(in, "%63s %lf", key, &n) == 2; )
		if (!strcmp(key, "workingset_refault_file") || !strcmp(key, "workingset_refault")) total += sign * n;
	if (in) fclose(in);
}
//: perf
static double total; /* perf keeps the count. It is told when to, and answers. The pause lets read-ahead land. */
static void meter(int sign) { char answer[8]; if (sign < 0) usleep(50000); dprintf(8, sign < 0 ? "enable\n" : "disable\n"); MUST(read(9, answer, 8)); }
//: pages-cached
static double total, counting;
static void meter(int sign) { counting = sign < 0; }
//: base
#define COUNTED for (int once = (meter(-1), 1); once--; meter(1))
