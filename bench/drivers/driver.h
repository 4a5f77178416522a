// What the native drivers share. Each rank connects to the referee (../referee.js) and answers its commands.
// ours.js does exactly the same.
#pragma once
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <cstring>
#include <functional>
#include <string>
#include <vector>

struct Case {
  std::string collective;
  size_t count;  // floats in the larger buffer
  size_t block;
  std::vector<float> send, recv;
};

struct Library {
  int rank, size;
  std::function<std::function<void()>(Case&)> prepare;
  std::function<void()> barrier;
  // Where a reduce-scatter leaves its result, if not in recv.
  bool scattersInPlace;
};

inline sockaddr_in loopback(int port) { return {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {}}; }

inline size_t checkedCall(const Library& library, Case& c, const std::function<void()>& call) {
  const size_t rank = library.rank, size = library.size;
  const bool sums = c.collective == "allReduce", scatters = c.collective == "reduceScatter";
  const bool gathers = c.collective == "allGather", transposes = c.collective == "allToAll", swaps = c.collective == "swap";
  for (size_t i = 0; i < c.count; i++) c.send[i] = i % 251 + rank;
  std::fill(c.recv.begin(), c.recv.end(), -1);
  call();
  const auto& output = c.recv.empty() || (scatters && library.scattersInPlace) ? c.send : c.recv;
  size_t wrong = 0;
  for (size_t i = 0; i < (scatters ? c.block : c.count); i++) {
    size_t expected = i % 251;
    if (sums) expected = size * (i % 251) + size * (size - 1) / 2;
    if (scatters) expected = size * ((rank * c.block + i) % 251) + size * (size - 1) / 2;
    if (gathers) expected = i % c.block % 251 + i / c.block;
    if (swaps) expected = i % 251 + 1 - rank;
    if (transposes) expected = (rank * c.block + i % c.block) % 251 + i / c.block;
    wrong += output[i] != expected;
  }
  return wrong;
}

inline void obey(const Library& library, int port) {
  const int fd = socket(AF_INET, SOCK_STREAM, 0);
  const sockaddr_in referee = loopback(port);
  if (connect(fd, (const sockaddr*)&referee, sizeof referee)) return perror("connect");
  FILE* commands = fdopen(fd, "r");
  dprintf(fd, "%d\n", getpid());
  Case c;
  std::function<void()> call;
  char word[32];
  for (size_t number; fscanf(commands, "%31s %zu", word, &number) == 2;) {
    double answer = 0;
    if (!strcmp(word, "check")) answer = checkedCall(library, c, call);
    else if (!strcmp(word, "time")) {
      library.barrier();
      const auto start = std::chrono::steady_clock::now();
      for (size_t n = 0; n < number; n++) call();
      answer = std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count() / number;
    } else {
      const size_t count = number / 4, received = strcmp(word, "allReduce") && strcmp(word, "broadcast") ? count : 0;
      call = nullptr;
      c = {word, count, count / library.size, std::vector<float>(count), std::vector<float>(received)};
      call = library.prepare(c);
    }
    // Open MPI may return with data unsent, and sends it only while it is being called.
    library.barrier();
    dprintf(fd, "%f\n", answer);
  }
}
