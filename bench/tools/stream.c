// Saturating closed-loop load over TCP, DoT or DoH (HTTP/2, POST). Prints one JSON object.
// Each connection keeps up to DEPTH queries in flight. The clocks start once every connection has had a reply, so
// handshakes are left out. Each query is a TLS record of its own, since dnsdist 1.7 stalls on several in one.
#include "load.h"
#include <fcntl.h>
#include <netinet/tcp.h>
#include <openssl/ssl.h>
#include <signal.h>

enum { MAX_DEPTH = 32, BUFFER_BYTES = 65536, LENGTH_BYTES = 2, HEADER_BYTES = 12, QUESTION_BYTES = 32 };
static const double TIMEOUT_SECONDS = 2;
static const char USAGE[] = "usage: stream PORT SERVER_PID SECONDS(..60) NAMES(1..10000000) DEPTH(1..32) tcp|dot|doh\n";

// RFC 9113 §4.1 and §6.
enum { FRAME_HEADER_BYTES = 9, FIRST_WINDOW = 65535 };
enum { DATA = 0, HEADERS = 1, RST_STREAM = 3, SETTINGS = 4, GOAWAY = 7, WINDOW_UPDATE = 8 };
enum { END_STREAM = 1, ACK = 1, END_HEADERS = 4 };
// The greeting, empty settings, and a receive window that no run uses up.
static const char PREFACE[] = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
                              "\0\0\0\4\0\0\0\0\0"
                              "\0\0\4\10\0\0\0\0\0\177\0\0\0";
// RFC 7541: POST and https, then :path, :authority, content-type, accept and content-length. The first request
// enters those five in the table, and later ones refer to them.
static const char FIRST_FIELDS[] = "\203\207\104\12/dns-query\101\11localhost\137\27application/dns-message"
                                   "\123\27application/dns-message\134\00255";
static const char LATER_FIELDS[] = "\203\207\302\301\300\277\276";

static struct connection {
  BIO *in, *out;  // `out` gathers writes until it is flushed.
  SSL *tls;
  long window, asked, in_flight, filled;
  struct pending {
    long number;  // Counts from 1 on each connection; 0 marks a free slot.
    unsigned char query[QUERY_BYTES];
  } pending[MAX_DEPTH];
  unsigned char buffer[BUFFER_BYTES];
} connections[SOCKETS];

static int http, names;
static unsigned long sent, good, bad;

static void quit(const char *why) { fprintf(stderr, "%s\n", why), exit(1); }

static unsigned long big_endian(const unsigned char *bytes, int count) {
  return count ? big_endian(bytes, count - 1) << 8 | bytes[count - 1] : 0;
}

static void put(struct connection *c, const void *bytes, int length) {
  if ((c->tls ? SSL_write(c->tls, bytes, length) : BIO_write(c->out, bytes, length)) != length) quit("a write failed");
}

static int write_frame(unsigned char *out, int type, int flags, uint32_t stream, const void *payload, int length) {
  memcpy(out, (unsigned char[]){0, 0, length, type, flags, stream >> 24, stream >> 16, stream >> 8, stream},
         FRAME_HEADER_BYTES);
  memcpy(out + FRAME_HEADER_BYTES, payload, length);
  return FRAME_HEADER_BYTES + length;
}

static void ask(struct connection *c) {
  struct pending *slot = c->pending;
  while (slot->number) slot++;
  slot->number = ++c->asked, c->in_flight++;
  write_query(slot->query, http ? 0 : slot->number, sent++ * STRIDE % names);

  unsigned char message[256] = {0, QUERY_BYTES};
  if (!http) return memcpy(message + LENGTH_BYTES, slot->query, QUERY_BYTES), put(c, message, LENGTH_BYTES + QUERY_BYTES);
  const char *fields = slot->number == 1 ? FIRST_FIELDS : LATER_FIELDS;
  uint32_t stream = 2 * slot->number - 1;
  int length = write_frame(message, HEADERS, END_HEADERS, stream, fields, strlen(fields));
  length += write_frame(message + length, DATA, END_STREAM, stream, slot->query, QUERY_BYTES);
  c->window -= QUERY_BYTES;
  put(c, message, length);
}

// A good reply answers a pending query: it has that query's stream or ID, and its question.
static void settle(struct connection *c, unsigned long stream, const unsigned char *reply, long length) {
  for (struct pending *slot = c->pending; slot < c->pending + MAX_DEPTH; slot++) {
    if (!slot->number || (http ? 2 * slot->number - 1 != stream : length < 2 || memcmp(reply, slot->query, 2))) continue;
    int matches = length > HEADER_BYTES + QUESTION_BYTES &&
                  !memcmp(reply + HEADER_BYTES, slot->query + HEADER_BYTES, QUESTION_BYTES);
    matches && is_good(reply, length) ? good++ : bad++;
    slot->number = 0, c->in_flight--;
    return;
  }
  if (!http) quit("a reply matches no query");
}

// Response headers are not decoded: an HTTP error shows as a body that is no answer, or as none.
static void take_frame(struct connection *c, const unsigned char *frame, long length) {
  const unsigned char *payload = frame + FRAME_HEADER_BYTES;
  int type = frame[3], flags = frame[4];
  unsigned long stream = big_endian(frame + 5, 4);
  unsigned char ack[FRAME_HEADER_BYTES];
  if (type == DATA) settle(c, stream, payload, length);
  else if (type == RST_STREAM || (type == HEADERS && flags & END_STREAM)) settle(c, stream, payload, 0);
  else if (type == SETTINGS && !(flags & ACK)) put(c, ack, write_frame(ack, SETTINGS, ACK, 0, "", 0));
  else if (type == WINDOW_UPDATE && stream == 0) c->window += big_endian(payload, 4);
  else if (type == GOAWAY) quit("the server sent GOAWAY");
}

static void collect(struct connection *c) {
  int prefix = http ? FRAME_HEADER_BYTES : LENGTH_BYTES, count;
  while ((count = BIO_read(c->in, c->buffer + c->filled, BUFFER_BYTES - c->filled)) > 0) {
    unsigned char *at = c->buffer, *end = at + c->filled + count;
    for (long length; end - at >= prefix && end - at >= prefix + (length = big_endian(at, http ? 3 : 2));) {
      http ? take_frame(c, at, length) : settle(c, 0, at + prefix, length);
      at += prefix + length;
    }
    memmove(c->buffer, at, c->filled = end - at);
  }
  if (!BIO_should_retry(c->in)) quit("the server closed a connection");
}

// The certificate is the benchmark's own, and is not checked.
static void open_connection(struct connection *c, const char *port, SSL_CTX *context) {
  struct sockaddr_in server = {AF_INET, htons(atoi(port)), {htonl(INADDR_LOOPBACK)}};
  int fd = socket(AF_INET, SOCK_STREAM, 0);
  if (fd < 0 || connect(fd, (void *)&server, sizeof server)) fail("connect");
  setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
  c->in = BIO_new_socket(fd, BIO_NOCLOSE);
  c->out = BIO_push(BIO_new(BIO_f_buffer()), BIO_new_socket(fd, BIO_NOCLOSE));
  c->window = FIRST_WINDOW;
  if (context) {
    SSL_set_bio(c->tls = SSL_new(context), c->in, c->out);
    SSL_set_read_ahead(c->tls, 1);
    if (http) SSL_set_alpn_protos(c->tls, (const unsigned char *)"\2h2", 3);
    if (SSL_connect(c->tls) != 1) quit("the TLS handshake failed");
    BIO_set_ssl(c->in = BIO_new(BIO_f_ssl()), c->tls, BIO_NOCLOSE);
  }
  fcntl(fd, F_SETFL, O_NONBLOCK);
  if (http) put(c, PREFACE, sizeof PREFACE - 1);
}

// Fills every connection at least once and for `duration`, then waits for the replies. Returns the time taken.
static double run(double duration, int depth) {
  double start = seconds(CLOCK_MONOTONIC), elapsed = 0;
  for (int waiting = 1; waiting && elapsed < duration + TIMEOUT_SECONDS; elapsed = seconds(CLOCK_MONOTONIC) - start) {
    waiting = elapsed <= duration;
    for (struct connection *c = connections; c < connections + SOCKETS; c++) {
      collect(c);
      if (elapsed <= duration && c->in_flight <= depth / 2)
        while (c->in_flight < depth && c->window >= QUERY_BYTES) ask(c);
      (void)BIO_flush(c->out);
      waiting |= c->in_flight;
    }
  }
  return elapsed;
}

int main(int argc, char **argv) {
  if (argc != 7) return fputs(USAGE, stderr), 2;
  double duration = atof(argv[3]);
  int depth = atoi(argv[5]), plain = !strcmp(argv[6], "tcp");
  names = atoi(argv[4]), http = !strcmp(argv[6], "doh");
  if (!(duration > 0 && duration <= MAX_SECONDS) || names < 1 || names > MAX_NAMES || depth < 1 || depth > MAX_DEPTH ||
      !(plain || http || !strcmp(argv[6], "dot")))
    return fputs(USAGE, stderr), 2;

  signal(SIGPIPE, SIG_IGN);
  SSL_CTX *context = plain ? 0 : SSL_CTX_new(TLS_client_method());
  if (context) SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256");  // The same cipher for every server.
  for (int s = 0; s < SOCKETS; s++) open_connection(&connections[s], argv[1], context);
  run(0, 1);
  if (good != SOCKETS) quit("not every connection got a first answer");
  sent = good = 0;

  double cpu_start = server_seconds(argv[2]), elapsed = run(duration, depth), cpu = server_seconds(argv[2]) - cpu_start;
  printf("{\"good\":%lu,\"bad\":%lu,\"lost\":%lu,\"cpuMicros\":%.3f,\"perSecond\":%.0f}\n", good, bad, sent - good - bad,
         cpu * 1e6 / (good ? good : 1), good / elapsed);
}
