// What the load tools share: the query, the sockets and the clock. They reach 127.0.0.1 only, or with
// BENCH_LINK the far end of that veth pair from harness/veth.ts. BENCH_RECEIVER is then its receiving thread.
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>

enum { SOCKETS = 16, QUERY_BYTES = 55, LAST_DIGIT_AT = 20, MAX_NAMES = 10000000, MAX_SECONDS = 60, REPLY_BYTES = 1500 };
enum { LABEL_AT = 13, BLOCKED = 'b', NEGATIVE = 'n', NXDOMAIN = 3 };  // A name's first letter tells its kind.
enum { STRIDE = 7919 };  // A prime stride visits every name, unless their number is a multiple of it.
// The many clients are 250 hosts in each of the networks x.x.16.0/24 to x.x.19.0/24, as harness/load.ts says too.
enum { HOSTS_PER_NETWORK = 250, CLIENT_NETWORKS = 4, FIRST_CLIENT_NETWORK = 16, LONE_CLIENT = 1 };

// A for h0000000.bench.example.com, with EDNS.
static const char QUERY[] = "\0\0\1\0\0\1\0\0\0\0\0\1"
                            "\10h0000000\5bench\7example\3com\0\0\1\0\1"
                            "\0\0\51\4\320\0\0\0\0\0\0";

static void fail(const char *what) {
  perror(what);
  exit(1);
}

static double seconds(clockid_t clock) {
  struct timespec time;
  if (clock_gettime(clock, &time)) fail("reading the server's CPU time");
  return time.tv_sec + time.tv_nsec / 1e9;
}

// Counts user and kernel time, on all threads of the process.
static double cpu_seconds_of(const char *pid) {
  clockid_t clock;
  if (clock_getcpuclockid(atoi(pid), &clock)) fprintf(stderr, "there is no process %s\n", pid), exit(1);
  return seconds(clock);
}

static double server_seconds(const char *pid) {
  const char *receiver = getenv("BENCH_RECEIVER");
  return cpu_seconds_of(pid) + (receiver ? cpu_seconds_of(receiver) : 0);
}

static struct sockaddr_in server_address;
static in_addr_t client_network;  // A /16.

// It is tied to the device, so that nothing can leave or arrive by another.
static inline int socket_for(const char *port) {
  int link = atoi(getenv("BENCH_LINK") ?: "0"), fd = socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK, 0);
  const char *device = link ? "bench-load" : "lo";
  server_address = (struct sockaddr_in){AF_INET, htons(atoi(port)), {htonl(link ? 0x0a000001 | link << 8 : INADDR_LOOPBACK)}};
  client_network = link ? 0x0a000000 | link << 16 : 0x7f000000;
  if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, device, strlen(device))) fail(device);
  // A packet counts against its sender while it waits in the pair's ring, and a full ring must not stop the load.
  if (link && setsockopt(fd, SOL_SOCKET, SO_SNDBUFFORCE, &(int){4 << 20}, sizeof(int))) fail("SO_SNDBUFFORCE");
  return fd;
}

// `host` is the last two bytes of the client's address.
static inline int connect_from(int host, const char *port) {
  int fd = socket_for(port);
  struct sockaddr_in client = {AF_INET, 0, {htonl(client_network | host)}};
  if (bind(fd, (void *)&client, sizeof client) || connect(fd, (void *)&server_address, sizeof server_address)) fail("connect");
  return fd;
}

static void write_query(unsigned char *out, unsigned id, unsigned name) {
  memcpy(out, QUERY, QUERY_BYTES);
  out[0] = id >> 8, out[1] = id;
  for (int at = LAST_DIGIT_AT; name; name /= 10) out[at--] = '0' + name % 10;
}

// SplitMix64, as a number from 0 up to 1.
static inline double uniform(uint64_t position) {
  uint64_t bits = (position + 1) * 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return ((bits ^ bits >> 31) >> 11) * 0x1p-53;
}

// Sends from one of the many clients, on a socket that is not connected. Each `draw` picks one, as if at random.
static inline long send_from_many(int fd, void *bytes, size_t length, uint64_t draw) {
  int client = uniform(draw) * CLIENT_NETWORKS * HOSTS_PER_NETWORK;
  in_addr_t source = client_network | (FIRST_CLIENT_NETWORK + client / HOSTS_PER_NETWORK) << 8 | (1 + client % HOSTS_PER_NETWORK);
  struct {
    struct cmsghdr header;
    struct in_pktinfo info;
  } control = {{CMSG_LEN(sizeof control.info), IPPROTO_IP, IP_PKTINFO}, {.ipi_spec_dst = {htonl(source)}}};
  struct iovec vector = {bytes, length};
  return sendmsg(fd, &(struct msghdr){&server_address, sizeof server_address, &vector, 1, &control, sizeof control}, 0);
}

// The query at `position` in a fixed sequence, in which name number k has a share of about 1/(k + 1): Zipf's law.
// Names that end in 3 are to be blocked, and those that end in 7 do not exist.
static inline void write_mixed_query(unsigned char *out, unsigned id, uint64_t position, unsigned names) {
  unsigned name = pow(names + 1, uniform(position)) - 1;
  write_query(out, id, name);
  if (name % 10 == 3) out[LABEL_AT] = BLOCKED;
  if (name % 10 == 7) out[LABEL_AT] = NEGATIVE;
}

// A whole response with NOERROR and an answer, or with NXDOMAIN and an authority if the name does not exist.
static inline int is_good(const unsigned char *reply, long length) {
  if (length <= LABEL_AT || (reply[2] & 0x82) != 0x80) return 0;
  int rcode = reply[3] & 15;
  return reply[LABEL_AT] == NEGATIVE ? rcode == NXDOMAIN && reply[9] > 0 : rcode == 0 && reply[7] > 0;
}
