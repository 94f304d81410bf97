// What the C servers share: the socket and the answer. They trust their input, and listen on 127.0.0.1 unless told.
// A gets 192.0.2.1, NULL gets the number of A queries so far in four bytes, and the rest get NXDOMAIN.
// A name that starts with "n0" gets NXDOMAIN with an SOA, so that it can be cached.
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

enum { TYPE_A = 1, TYPE_NULL = 10, RECORD_BYTES = 16, TYPE_AT = 3, DATA_AT = 12, LABEL_AT = 13 };

// For the parent of a name whose first label has eight letters. Every interval, and the TTL, is an hour.
static const char SOA[] = "\300\25\0\6\0\1\0\0\16\20\0\30\300\25\300\25"
                          "\0\0\0\1\0\0\16\20\0\0\16\20\0\0\16\20\0\0\16\20";

static _Atomic uint32_t a_queries;

static size_t answer(unsigned char *packet) {
  size_t end = 12;
  while (end < 270 && packet[end]) end += packet[end] + 1;
  end += 5;
  int type = packet[end - 4] << 8 | packet[end - 3], exists = type == TYPE_A || type == TYPE_NULL;
  packet[2] = 0x81, packet[3] = exists ? 0x80 : 0x83, packet[7] = exists, packet[11] = 0;
  if (!exists) return end;
  if (!memcmp(packet + LABEL_AT, "n0", 2)) {
    a_queries++;
    packet[3] = 0x83, packet[7] = 0, packet[9] = 1;
    memcpy(packet + end, SOA, sizeof SOA - 1);
    return end + sizeof SOA - 1;
  }

  unsigned char *record = memcpy(packet + end, "\300\14\0\1\0\1\0\0\16\20\0\4\300\0\2\1", RECORD_BYTES);
  if (type == TYPE_A) a_queries++;
  else record[TYPE_AT] = TYPE_NULL, memcpy(record + DATA_AT, &(uint32_t){htonl(a_queries)}, 4);
  return end + RECORD_BYTES;
}

static int listen_on(in_addr_t host, const char *port, int type) {
  struct sockaddr_in address = {AF_INET, htons(atoi(port)), {htonl(host)}};
  int fd = socket(AF_INET, type, 0);
  setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &(int){4 << 20}, sizeof(int));
  if (bind(fd, (void *)&address, sizeof address)) perror("bind"), exit(1);
  return fd;
}
