// Open-loop UDP load from a client that reads no reply, so that dropping its queries does not slow it down.
// It sends random names from x.x.1.1, or garbage from x.x.2.1: each is a /24 apart from the other tools.
// Prints one JSON object.
#include "load.h"
#include <netinet/udp.h>
#include <unistd.h>

enum { BATCH = 32, MAX_RATE = 1000000, NAMES_FROM = 0x0101, GARBAGE_FROM = 0x0201 };
static const char USAGE[] = "usage: flood PORT SERVER_PID SECONDS(..60) RATE(1..1000000) names|garbage\n";

static void write_random_name(unsigned char *out) {
  write_query(out, random(), 0);
  for (int at = LABEL_AT; at <= LAST_DIGIT_AT; at++) out[at] = 'a' + random() % 26;
}

// A query that turns to noise at some point.
static void write_garbage(unsigned char *out) {
  write_query(out, random(), 0);
  for (int at = random() % LAST_DIGIT_AT; at < QUERY_BYTES; at++) out[at] = random();
}

int main(int argc, char **argv) {
  if (argc != 6) return fputs(USAGE, stderr), 2;
  double duration = atof(argv[3]);
  int rate = atoi(argv[4]), garbage = !strcmp(argv[5], "garbage");
  if (!(duration > 0 && duration <= MAX_SECONDS) || rate < 1 || rate > MAX_RATE || !(garbage || !strcmp(argv[5], "names")))
    return fputs(USAGE, stderr), 2;

  int fd = connect_from(garbage ? GARBAGE_FROM : NAMES_FROM, argv[1]);
  srandom(getpid());
  double start = seconds(CLOCK_MONOTONIC), cpu_start = server_seconds(argv[2]), elapsed;
  long sent = 0;
  while ((elapsed = seconds(CLOCK_MONOTONIC) - start) < duration) {
    if (sent > elapsed * rate) {
      double due = (double)sent / rate;
      usleep(((due < duration ? due : duration) - elapsed) * 1e6);
      continue;
    }
    unsigned char packets[BATCH * QUERY_BYTES];
    for (int i = 0; i < BATCH; i++) (garbage ? write_garbage : write_random_name)(packets + i * QUERY_BYTES);
    int segment = garbage ? 1 + random() % QUERY_BYTES : QUERY_BYTES;
    for (int i = 1; i < BATCH; i++) memmove(packets + i * segment, packets + i * QUERY_BYTES, segment);
    if (setsockopt(fd, SOL_UDP, UDP_SEGMENT, &segment, sizeof segment)) fail("UDP_SEGMENT");
    if (send(fd, packets, BATCH * segment, 0) < 0) fail("send");
    sent += BATCH;
  }
  printf("{\"perSecond\":%.0f,\"serverBusy\":%.3f}\n", sent / elapsed, (server_seconds(argv[2]) - cpu_start) / elapsed);
}
