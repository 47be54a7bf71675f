/* advice-hides-use. With MADV_RANDOM, the kernel takes no notice of touches of a mapping, so it
 * evicts pages that are in constant use. Give this program a folder on a local disk. It exits 1 if
 * the fault shows, 0 if not, and 2 if it cannot tell. Memory must be scarce: the fault was seen
 * with 48.4 MiB of cache. */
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

#define KiB 1024L
#define MiB (1024 * KiB)
#define MUST(call) ({ long result = (long)(call); if (result == -1) err(2, "%s", #call); result; })

static struct file { char name[24]; long size, hole; int fd; char *map; } files[100001], *last = files;
static struct group { struct file *first; long count, turn, keep; unsigned long seed; } hot_files, cold_files;
static char _Alignas(4096) buffer[1 * MiB], folder[] = "repro.XXXXXX";

static int fd(struct file *f) { return f->fd ?: (f->fd = MUST(open(f->name, O_RDWR | O_NOATIME))); }
static char *new_map(struct file *f) { return (char *)MUST(mmap(0, f->size, PROT_READ, MAP_SHARED, fd(f), 0)); }
static char *map(struct file *f) { return f->map ?: (f->map = new_map(f)); }
static void shut(struct file *f) {
	if (f->map) munmap(f->map, f->size), f->map = NULL;
	if (f->fd) close(f->fd), f->fd = 0;
}

static long cached(struct file *f) { /* Counts a file's pages in the cache, without using them. */
	char *start = new_map(f);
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

static void evict(struct file *f) {
	if (f->map) madvise(f->map, f->size, MADV_DONTNEED);
	posix_fadvise(fd(f), 0, 0, POSIX_FADV_DONTNEED);
}
static void restart(struct group *g, unsigned long seed) { /* Evicts a group's files, and checks that they went. */
	*g = (struct group){ g->first, g->count, .seed = seed };
	for (struct file *f = g->first; f < g->first + g->count && f->size; shut(f++))
		for (int tries = 0; shut(f), evict(f), cached(f); usleep(tries++ * 1000))
			if (fsync(fd(f)) || tries > 40) errx(2, "files cannot be evicted; use a folder on a disk");
}
static void clean_up(void) { while (last-- > files) unlink(last->name); if (!chdir("..")) rmdir(folder); }

static long cache; /* The most that the cache holds of a growing file once eviction has begun. */
static void measure_cache(void) {
	struct file *f = last++;
	for (*f = (struct file){ "filler" }; f->size <= (cache ? 2 * cache : 512 * MiB); ) {
		for (grow(f, f->size + 2 * MiB); MUST(read(fd(f), buffer, 256 * KiB)); ) continue;
		long held = cached(f) * getpagesize();
		if (held < f->size) cache = MAX(cache, held);
	}
	if (cache < 8 * MiB || cache > 512 * MiB) errx(2, "limit memory, so that the cache holds 8 to 512 MiB");
	shut(f), unlink(f->name), f->size = 0, last--, cache -= cache % (400 * KiB);
}

static long forward(struct group *g, long turn, long n) { return turn % n; }
/* EACH sets f to the next n files of a group in turn, and closes each unless the group is kept. */
#define EACH(f, g, n, order) for (long left = MAX(n, 1); left--; ) \
	for (struct file *f = g.first + order(&g, g.turn++, g.count); f; f = g.keep ? NULL : (shut(f), NULL))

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
static void do_read(struct file *f, long at, long n) { lseek(fd(f), at, SEEK_SET); MUST(read(fd(f), buffer, n)); }
static void do_touch(struct file *f, long at, long n) { for (long i = 0; i < n; i += 4096) ((volatile char *)map(f))[at + i]; }

static struct rusage usage(void) { struct rusage u; getrusage(RUSAGE_SELF, &u); return u; }
static double total; /* Linux counts what a process reads in blocks of 512 bytes. */
static void meter(int sign) { total += sign * usage().ru_inblock * 512.0 / getpagesize(); }
#define COUNTED for (int once = (meter(-1), 1); once--; meter(1))

/* The pattern itself. Each run starts with none of the files in the cache. */
enum role { TEST, CONTROL };
static double run(enum role role) {
	restart(&hot_files, 0UL), restart(&cold_files, 1UL), total = 0;
	hot_files.keep = 1;
	if (role == TEST) EACH(hot_file, hot_files, hot_files.count, forward)
		MUST(madvise(map(hot_file), hot_file->size, MADV_RANDOM));
	for (long round1 = 0; round1 < 56; round1++) {
		EACH(cold_file, cold_files, cache / 100 * 7 / (1 * MiB), forward)
			SWEEP(do_read, cold_files, cold_file, .block = 1 * MiB);
		COUNTED EACH(hot_file, hot_files, hot_files.count, forward)
			SWEEP(do_touch, hot_files, hot_file, .block = 4 * KiB);
	}
	return total;
}

int main(int argc, char **argv) {
	int lead = 0; /* Counts can flip, so each try is a vote. */
	if (argc != 2 || chdir(argv[1]) || !mkdtemp(folder) || chdir(folder)) errx(2, "give one argument, a writable folder");
	atexit(clean_up);
	measure_cache();
	make(&hot_files, 1, 1 * MiB, 0L);
	make(&cold_files, cache / 100 * 160 / (1 * MiB), 1 * MiB, 0L);
	for (int tries = 0; tries < 6 && abs(lead) < 2; tries++) {
		double control = run(CONTROL), test = run(TEST), cost = MAX(test, 1) / MAX(control, 1);
		printf("%.0f pages read, against %.0f in the control: a cost of %.1f\n", test, control, cost);
		if (!(test < 0 || control < 0 || test + control == 0 || control > 1536 * KiB / getpagesize()))
			lead += (cost >= 2) - (cost <= 1.3);
	}
	puts(lead >= 2 ? "The fault shows." : lead <= -2 ? "The fault does not show." : "Cannot tell.");
	return lead >= 2 ? 1 : lead <= -2 ? 0 : 2;
}
