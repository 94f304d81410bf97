// Open-loop UDP load: COUNT queries at RATE a second, whatever the server does. Prints one JSON object.
// It cycles through NAMES names from number FIRST on, so with NAMES = COUNT no name is asked twice.
// With "mix", it follows the Zipf mix of NAMES names from position FIRST on. With "many", many clients ask.
// Latency runs from when a query was due, so that a stall is charged to every query that it holds up.
// A query without a good reply counts as the whole timeout.
#include "load.h"
#include <sched.h>
#include <sys/epoll.h>

enum { MAX_COUNT = SOCKETS * 65536 };  // A socket and an ID together identify a query.
static const double TIMEOUT_SECONDS = 1;
static const char USAGE[] = "usage: pace PORT SERVER_PID RATE COUNT(..1048576, 60 s at most) FIRST NAMES [mix|many]\n";

static double latency[MAX_COUNT], start, interval;
static char answered[MAX_COUNT];
static long sent, good, bad, blocked;
static int fds[SOCKETS], many_clients;
static uint64_t first_draw;

static void collect(int socket) {
  unsigned char reply[REPLY_BYTES];
  long length = recv(fds[socket], reply, sizeof reply, 0);
  double now = seconds(CLOCK_MONOTONIC);
  if (length < 2) return;
  long query = (reply[0] << 8 | reply[1]) * SOCKETS + socket;
  if (query >= sent || answered[query]) return;
  answered[query] = 1;
  if (is_good(reply, length)) good++, latency[query] = now - (start + query * interval);
  else bad++;
}

static void ask(long first, long names, int mixed) {
  unsigned char query[QUERY_BYTES];
  if (mixed) write_mixed_query(query, sent / SOCKETS, first + sent, names);
  else write_query(query, sent / SOCKETS, first + sent % names);
  blocked += query[LABEL_AT] == BLOCKED;
  int fd = fds[sent++ % SOCKETS];
  if ((many_clients ? send_from_many(fd, query, sizeof query, first_draw + sent) : send(fd, query, sizeof query, 0)) < 0)
    fail("send");
}

static int ascending(const void *left, const void *right) {
  double a = *(const double *)left, b = *(const double *)right;
  return (a > b) - (a < b);
}

// By nearest rank, once sorted.
static double percentile_micros(long per_mille) { return latency[(sent * per_mille + 999) / 1000 - 1] * 1e6; }

int main(int argc, char **argv) {
  int mixed = argc == 8 && !strcmp(argv[7], "mix");
  many_clients = argc == 8 && !strcmp(argv[7], "many");
  first_draw = seconds(CLOCK_MONOTONIC) * 1e9;  // Or each run would ask a name from the same client as the last did.
  if (argc != 7 + mixed + many_clients) return fputs(USAGE, stderr), 2;
  long rate = atoi(argv[3]), count = atoi(argv[4]), first = atoi(argv[5]), names = atoi(argv[6]);
  if (count < 1 || count > MAX_COUNT || count > rate * MAX_SECONDS || first < 0 || names < 1 ||
      (mixed ? names : first + names) > MAX_NAMES)
    return fputs(USAGE, stderr), 2;

  int poller = epoll_create1(0);
  for (int s = 0; s < SOCKETS; s++) {
    fds[s] = many_clients ? socket_for(argv[1]) : connect_from(LONE_CLIENT, argv[1]);
    if (epoll_ctl(poller, EPOLL_CTL_ADD, fds[s], &(struct epoll_event){EPOLLIN, {.u32 = s}})) fail("epoll");
  }
  for (long query = 0; query < count; query++) latency[query] = TIMEOUT_SECONDS, answered[query] = 0;

  double cpu_start = server_seconds(argv[2]), now;
  interval = 1.0 / rate, start = seconds(CLOCK_MONOTONIC);
  while (good + bad < count && (now = seconds(CLOCK_MONOTONIC)) < start + count * interval + TIMEOUT_SECONDS) {
    if (sent < count && now >= start + sent * interval) ask(first, names, mixed);
    struct epoll_event events[SOCKETS];
    int ready = epoll_wait(poller, events, SOCKETS, 0);
    for (int i = 0; i < ready; i++) collect(events[i].data.u32);
    if (ready == 0) sched_yield();  // Sleeping is too coarse, but the upstream may need this core.
  }
  double cpu = server_seconds(argv[2]) - cpu_start;
  if (sent < count) return fputs("pace cannot keep up with this rate\n", stderr), 1;

  qsort(latency, count, sizeof *latency, ascending);
  printf("{\"good\":%ld,\"bad\":%ld,\"lost\":%ld,\"cpuMicros\":%.3f,\"p50\":%.1f,\"p99\":%.1f,\"p999\":%.1f,"
         "\"blocked\":%ld}\n",
         good, bad, count - good - bad, cpu * 1e6 / (good ? good : 1), percentile_micros(500), percentile_micros(990),
         percentile_micros(999), blocked);
}
