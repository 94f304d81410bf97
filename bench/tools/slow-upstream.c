// An upstream with a tail: it replies after USUAL_MS, or after STALL_MS to STALL_PERCENT of queries, drawn from SEED.
// A stall holds up no other query.
#include "serve.h"
#include <poll.h>
#include <sys/prctl.h>
#include <time.h>

enum { CAPACITY = 4096, PACKET_BYTES = 512, NS_PER_MS = 1000000, NS_PER_SECOND = 1000000000 };
static const char USAGE[] = "usage: slow-upstream PORT SEED USUAL_MS STALL_MS STALL_PERCENT\n";

struct reply {
  int64_t due;
  struct sockaddr_in peer;
  size_t length;
  unsigned char packet[PACKET_BYTES];
};

// All replies in a queue wait equally long, so the oldest is due first. A full queue drops new ones.
static struct queue {
  int64_t delay;
  unsigned long head, tail;
  struct reply replies[CAPACITY];
} usual, stalled;

static int64_t now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * NS_PER_SECOND + time.tv_nsec;
}

// SplitMix64. Neighbouring seeds give unrelated sequences, which those of drand48 are not.
static uint64_t draw(uint64_t *state) {
  uint64_t bits = *state += 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return bits ^ bits >> 31;
}

static void receive(int fd, struct queue *queue) {
  struct reply reply = {.due = now() + queue->delay};
  if (recvfrom(fd, reply.packet, PACKET_BYTES, 0, (void *)&reply.peer, &(socklen_t){sizeof reply.peer}) < 0) return;
  reply.length = answer(reply.packet);
  if (queue->tail - queue->head < CAPACITY) queue->replies[queue->tail++ % CAPACITY] = reply;
}

// Returns when the next reply is due, or `latest` if that is sooner.
static int64_t send_due(int fd, struct queue *queue, int64_t latest) {
  for (; queue->head < queue->tail; queue->head++) {
    struct reply *reply = &queue->replies[queue->head % CAPACITY];
    if (reply->due > now()) return reply->due < latest ? reply->due : latest;
    sendto(fd, reply->packet, reply->length, 0, (void *)&reply->peer, sizeof reply->peer);
  }
  return latest;
}

int main(int argc, char **argv) {
  if (argc != 6) return fputs(USAGE, stderr), 2;
  int fd = listen_on(INADDR_LOOPBACK, argv[1], SOCK_DGRAM);
  uint64_t state = atol(argv[2]), stall_percent = atol(argv[5]);
  usual.delay = atol(argv[3]) * NS_PER_MS, stalled.delay = atol(argv[4]) * NS_PER_MS;
  prctl(PR_SET_TIMERSLACK, 1);  // Otherwise the kernel may wake it 50 µs late.
  for (;;) {
    int64_t next = send_due(fd, &stalled, send_due(fd, &usual, now() + NS_PER_SECOND)), wait = next - now();
    if (wait < 0) continue;
    struct timespec timeout = {wait / NS_PER_SECOND, wait % NS_PER_SECOND};
    if (ppoll(&(struct pollfd){fd, POLLIN}, 1, &timeout, 0) > 0)
      receive(fd, draw(&state) % 100 < stall_percent ? &stalled : &usual);
  }
}
