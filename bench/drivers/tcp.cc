// Two processes swap BYTES over one loopback TCP connection, and do nothing else. That is all the traffic of an
// all-reduce on two ranks.
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <vector>

static void swap(int fd, std::vector<char>& out, std::vector<char>& in) {
  for (size_t sent = 0, received = 0; sent < out.size() || received < in.size();) {
    const size_t piece = 512 * 1024;
    if (sent < out.size()) sent += std::max<ssize_t>(0, send(fd, &out[sent], std::min(piece, out.size() - sent), MSG_DONTWAIT));
    if (received < in.size()) received += std::max<ssize_t>(0, recv(fd, &in[received], in.size() - received, MSG_DONTWAIT));
  }
}

int main(int argc, char** argv) {
  sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
  socklen_t length = sizeof address;
  const int listener = socket(AF_INET, SOCK_STREAM, 0), one = 1;
  if (bind(listener, (sockaddr*)&address, length) || listen(listener, 1) || getsockname(listener, (sockaddr*)&address, &length)) return 1;
  const bool parent = fork() > 0;
  const int fd = parent ? accept(listener, nullptr, nullptr) : socket(AF_INET, SOCK_STREAM, 0);
  if (!parent && connect(fd, (sockaddr*)&address, length)) return 1;
  setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &one, sizeof one);
  for (int i = 1; i < argc; i++) {
    size_t bytes, calls;
    sscanf(argv[i], "%*[^:]:%zu:%zu", &bytes, &calls);
    std::vector<char> out(bytes, 1), in(bytes);
    for (size_t n = 0; n < calls; n++) swap(fd, out, in);
    const auto start = std::chrono::steady_clock::now();
    for (size_t n = 0; n < calls; n++) swap(fd, out, in);
    const std::chrono::duration<double, std::micro> elapsed = std::chrono::steady_clock::now() - start;
    if (parent) printf("%f %zu\n", elapsed.count() / calls, bytes - std::count(in.begin(), in.end(), 1));
  }
}
