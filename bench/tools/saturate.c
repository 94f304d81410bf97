// Saturating closed-loop UDP load. It sends with UDP_SEGMENT, so that one core of it outruns one core of a server.
// WINDOW queries stay in flight, for NAMES names in a scattered order or as the Zipf mix, from position FIRST of that
// sequence on. With "absent", none of the names may exist. With "many", each burst is from another client.
// Prints one JSON object.
#include "load.h"
#include <netinet/udp.h>

enum { BATCH = 64 };
static const double LOST_AFTER_SECONDS = 1;  // Any sooner, and a slow server is sent more than the window.
static const char USAGE[] = "usage: saturate PORT SERVER_PID SECONDS(..60) NAMES(1..10000000) WINDOW(16..1024) FIRST even|mix|absent|many\n";

struct client {
  int fd, in_flight;
  double active_at;
};

static unsigned long first, sent, good, bad;
static int mixed, absent, many_clients;
static double last_reply_at;

static void collect(struct client *client, double now) {
  static unsigned char replies[BATCH][REPLY_BYTES];
  static struct iovec vectors[BATCH];
  static struct mmsghdr headers[BATCH];
  if (!vectors[0].iov_base)
    for (int i = 0; i < BATCH; i++) {
      vectors[i] = (struct iovec){replies[i], REPLY_BYTES};
      headers[i].msg_hdr = (struct msghdr){.msg_iov = &vectors[i], .msg_iovlen = 1};
    }
  int count = recvmmsg(client->fd, headers, BATCH, 0, 0);
  for (int i = 0; i < count; i++) {
    is_good(replies[i], headers[i].msg_len) ? good++ : bad++;
    if (client->in_flight) client->in_flight--;
    client->active_at = last_reply_at = now;
  }
  if (now - client->active_at > LOST_AFTER_SECONDS) client->in_flight = 0;
}

static void refill(struct client *client, int window, int names, double now) {
  static unsigned char queries[BATCH * QUERY_BYTES];
  if (client->in_flight > window / 2) return;
  int count = window - client->in_flight;
  for (int i = 0; i < count; i++) {
    unsigned long position = first + sent + i;
    if (mixed) write_mixed_query(queries + i * QUERY_BYTES, position, position, names);
    else write_query(queries + i * QUERY_BYTES, position, position * STRIDE % names);
    if (absent) queries[i * QUERY_BYTES + LABEL_AT] = NEGATIVE;
  }
  size_t length = count * QUERY_BYTES;
  if ((many_clients ? send_from_many(client->fd, queries, length, first + sent) : send(client->fd, queries, length, 0)) < 0)
    fail("send");
  sent += count, client->in_flight += count, client->active_at = now;
}

int main(int argc, char **argv) {
  if (argc != 8) return fputs(USAGE, stderr), 2;
  double duration = atof(argv[3]);
  int names = atoi(argv[4]), window = atoi(argv[5]) / SOCKETS, segment = QUERY_BYTES;
  first = atol(argv[6]), mixed = !strcmp(argv[7], "mix"), absent = !strcmp(argv[7], "absent");
  many_clients = !strcmp(argv[7], "many");
  if (!(duration > 0 && duration <= MAX_SECONDS) || names < 1 || names > MAX_NAMES || window < 1 || window > BATCH)
    return fputs(USAGE, stderr), 2;

  struct client clients[SOCKETS] = {0};
  for (int s = 0; s < SOCKETS; s++) {
    clients[s].fd = many_clients ? socket_for(argv[1]) : connect_from(LONE_CLIENT, argv[1]);
    if (setsockopt(clients[s].fd, SOL_UDP, UDP_SEGMENT, &segment, sizeof segment)) fail("UDP_SEGMENT");
  }

  double start = seconds(CLOCK_MONOTONIC), cpu_start = server_seconds(argv[2]), end = start + duration;
  for (int waiting = 1; waiting;) {
    double now = seconds(CLOCK_MONOTONIC);
    waiting = now < end;
    for (struct client *client = clients; client < clients + SOCKETS; client++) {
      if (client->in_flight) collect(client, now);
      if (now < end) refill(client, window, names, now);
      waiting |= client->in_flight;
    }
  }
  double cpu = server_seconds(argv[2]) - cpu_start, elapsed = last_reply_at > end ? last_reply_at - start : duration;
  printf("{\"good\":%lu,\"bad\":%lu,\"lost\":%ld,\"cpuMicros\":%.3f,\"perSecond\":%.0f}\n", good, bad,
         (long)(sent - good - bad), cpu * 1e6 / (good ? good : 1), good / elapsed);
}
