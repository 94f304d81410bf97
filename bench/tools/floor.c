// The least a UDP DNS server can do: batched receive, a fixed answer, batched send. It is the cost floor for
// socket I/O, and a fast upstream. It also answers over TCP, which is how dnsdist forwards a miss that came by TCP or DoT.
#include "serve.h"
#include <netinet/tcp.h>
#include <pthread.h>
#include <unistd.h>

enum { BATCH = 64, PACKET_BYTES = 1500, BACKLOG = 1024 };

static void in_background(void *(*work)(void *), long fd) {
  pthread_t thread;
  if (pthread_create(&thread, 0, work, (void *)fd)) fputs("no more threads\n", stderr), exit(1);
  pthread_detach(thread);
}

static void *serve_connection(void *socket) {
  int fd = (long)socket;
  setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
  struct {
    uint16_t length;
    unsigned char packet[PACKET_BYTES];
  } message;
  while (recv(fd, &message.length, sizeof message.length, MSG_WAITALL) == sizeof message.length) {
    int length = ntohs(message.length);
    if (length > PACKET_BYTES || recv(fd, message.packet, length, MSG_WAITALL) != length) break;
    message.length = htons(length = answer(message.packet));
    send(fd, &message, sizeof message.length + length, MSG_NOSIGNAL);
  }
  close(fd);
  return 0;
}

static void *accept_connections(void *socket) {
  listen((long)socket, BACKLOG);
  for (int fd; (fd = accept((long)socket, 0, 0)) >= 0;) in_background(serve_connection, fd);
  perror("accept"), exit(1);
}

int main(int argc, char **argv) {
  int everywhere = argc == 3 && !strcmp(argv[2], "everywhere");  // For the namespace of the veth scenarios.
  if (argc != 2 + everywhere) return fputs("usage: floor PORT [everywhere]\n", stderr), 2;
  in_background(accept_connections, listen_on(INADDR_LOOPBACK, argv[1], SOCK_STREAM));
  int fd = listen_on(everywhere ? INADDR_ANY : INADDR_LOOPBACK, argv[1], SOCK_DGRAM);
  struct sockaddr_in peers[BATCH];
  static unsigned char packets[BATCH][PACKET_BYTES];
  struct iovec vectors[BATCH];
  struct mmsghdr headers[BATCH];
  for (;;) {
    for (int i = 0; i < BATCH; i++) {
      vectors[i] = (struct iovec){packets[i], sizeof packets[i]};
      headers[i].msg_hdr = (struct msghdr){&peers[i], sizeof peers[i], &vectors[i], 1};
    }
    int count = recvmmsg(fd, headers, BATCH, MSG_WAITFORONE, 0);
    for (int i = 0; i < count; i++) vectors[i].iov_len = answer(packets[i]);
    if (count > 0) sendmmsg(fd, headers, count, 0);
  }
}
