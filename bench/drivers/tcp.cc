// tcp PORT. Two processes swap the bytes of an all-reduce over loopback TCP, and reduce nothing. Each sends a piece and
// reads the other's, polling without pause, so that what is in flight stays in the processor's caches.
#include <netinet/tcp.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>

#include "driver.h"

static const size_t PIECE = 256 * 1024;
static int stream;

static size_t moved(ssize_t result) {
  if (result == 0 || (result < 0 && errno != EAGAIN)) exit(1);
  return std::max<ssize_t>(result, 0);
}

static void swap(char* data, size_t bytes) {
  for (size_t sent = 0, received = 0; sent < bytes || received < bytes;) {
    const size_t allowed = std::min(bytes, received + PIECE);
    if (sent < allowed) sent += moved(send(stream, data + sent, allowed - sent, MSG_DONTWAIT));
    if (received < sent) received += moved(recv(stream, data + received, sent - received, MSG_DONTWAIT));
  }
}

int main(int, char** argv) {
  sockaddr_in address = loopback(0);
  socklen_t length = sizeof address;
  const int listener = socket(AF_INET, SOCK_STREAM, 0), one = 1;
  if (bind(listener, (sockaddr*)&address, length) || listen(listener, 1) || getsockname(listener, (sockaddr*)&address, &length)) return 1;
  const int rank = fork() == 0;
  stream = rank ? socket(AF_INET, SOCK_STREAM, 0) : accept(listener, nullptr, nullptr);
  if (rank && connect(stream, (sockaddr*)&address, length)) return 1;
  setsockopt(stream, IPPROTO_TCP, TCP_NODELAY, &one, sizeof one);
  const auto prepare = [](Case& c) -> std::function<void()> {
    c.collective = "sendRecv";
    return [&c] { swap((char*)c.send.data(), 4 * c.count); };
  };
  const auto barrier = [] {
    char byte = 0;
    swap(&byte, 1);
  };
  obey({rank, 2, prepare, barrier, false}, atoi(argv[1]));
}
