// What the native drivers share. Each rank connects to the referee (../referee.ts) and answers its commands.
// obey.ts and collectives.ts do exactly the same.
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
  // In a V form, blocks are a half and one and a half times the mean, in turn.
  int share(size_t rank) const { return collective.back() != 'V' ? block : rank % 2 ? block + block / 2 : block / 2; }
  // Where a rank's block begins, if the shares begin with that of `first`.
  int displ(size_t rank, size_t first = 0) const { return rank ? displ(rank - 1, first) + share(first + rank - 1) : 0; }
};

struct Library {
  int rank, size;
  std::function<std::function<void()>(Case&)> prepare;
  std::function<void()> barrier;
  // Where a reduce-scatter leaves its result, if not in recv.
  bool scattersInPlace;
};

inline sockaddr_in loopback(int port) { return {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {}}; }

// Element i of a run is terms * ((from + i) % 251) + offset.
struct Run {
  int length, from, terms, offset;
};

inline std::vector<Run> expectedRuns(const Case& c, int rank, int size) {
  const auto is = [&](const std::string& name) { return c.collective == name || c.collective == name + "V"; };
  const auto sum = [](int ranks, int length, int from) { return Run{length, from, ranks, ranks * (ranks - 1) / 2}; };
  const int count = c.count;
  std::vector<Run> runs;
  if (is("allReduce") || (is("reduce") && rank == 0)) runs.push_back(sum(size, count, 0));
  if (is("scan")) runs.push_back(sum(rank + 1, count, 0));
  if (is("exclusiveScan") && rank > 0) runs.push_back(sum(rank, count, 0));
  if (is("broadcast")) runs.push_back({count, 0, 1, 0});
  if (is("sendRecv") || is("sendRecvAny")) runs.push_back({count, 0, 1, (rank + size - 1) % size});
  if (is("reduceScatter")) runs.push_back(sum(size, c.share(rank), c.displ(rank)));
  if (is("scatter")) runs.push_back({c.share(rank), c.displ(rank), 1, 0});
  for (int from = 0; from < size; from++) {
    if (is("allGather") || (is("gather") && rank == 0)) runs.push_back({c.share(from), 0, 1, from});
    if (is("allToAll")) runs.push_back({c.share(from + rank), c.displ(rank, from), 1, from});
  }
  return runs;
}

inline size_t checkedCall(const Library& library, Case& c, const std::function<void()>& call) {
  for (size_t i = 0; i < c.count; i++) c.send[i] = i % 251 + library.rank;
  std::fill(c.recv.begin(), c.recv.end(), -1);
  call();
  const auto& output = c.recv.empty() || (c.collective == "reduceScatter" && library.scattersInPlace) ? c.send : c.recv;
  size_t at = 0, wrong = 0;
  for (const Run& run : expectedRuns(c, library.rank, library.size))
    for (int i = 0; i < run.length; i++) wrong += output[at++] != run.terms * ((run.from + i) % 251) + run.offset;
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
