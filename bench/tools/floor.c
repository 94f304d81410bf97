// The least a UDP DNS server can do: batched receive, a fixed answer, batched send. It is the cost floor for
// socket I/O, and a fast upstream.
#include "serve.h"

enum { BATCH = 64 };

int main(int argc, char **argv) {
  if (argc != 2) return fputs("usage: floor PORT\n", stderr), 2;
  int fd = listen_on(argv[1]);
  struct sockaddr_in peers[BATCH];
  static unsigned char packets[BATCH][1500];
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
