// What the drivers for Open MPI and Gloo share. Each argument is a case, COLLECTIVE:BYTES:CALLS, and rank 0 prints
// one line for each: microseconds a call, and wrong elements. ours.js does exactly the same.
#pragma once
#include <chrono>
#include <cstdio>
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
  std::function<double(double)> max;
  // Where a reduce-scatter leaves its result, if not in recv.
  bool scattersInPlace;
};

inline size_t checkedCall(const Library& library, Case& c, const std::function<void()>& call) {
  const int rank = library.rank, size = library.size;
  for (size_t i = 0; i < c.count; i++) c.send[i] = i % 251 + rank, c.recv[i] = -1;
  call();
  const bool scatters = c.collective == "reduceScatter";
  const bool inPlace = c.collective == "allReduce" || c.collective == "broadcast" || (scatters && library.scattersInPlace);
  size_t wrong = 0;
  for (size_t i = 0; i < (scatters ? c.block : c.count); i++) {
    size_t expected = i % 251;
    if (c.collective == "allReduce") expected = size * (i % 251) + size * (size - 1) / 2;
    if (scatters) expected = size * ((rank * c.block + i) % 251) + size * (size - 1) / 2;
    if (c.collective == "allGather") expected = i % c.block % 251 + i / c.block;
    if (c.collective == "allToAll") expected = (rank * c.block + i % c.block) % 251 + i / c.block;
    wrong += (inPlace ? c.send : c.recv)[i] != expected;
  }
  return wrong;
}

inline void runCases(const Library& library, int count, char** cases) {
  for (int i = 0; i < count; i++) {
    char name[32];
    size_t bytes, calls;
    sscanf(cases[i], "%31[^:]:%zu:%zu", name, &bytes, &calls);
    Case c{name, bytes / 4, bytes / 4 / library.size, std::vector<float>(bytes / 4), std::vector<float>(bytes / 4)};
    const auto call = library.prepare(c);
    size_t wrong = checkedCall(library, c, call);
    for (size_t n = 0; n < calls; n++) call();
    library.barrier();
    const auto start = std::chrono::steady_clock::now();
    for (size_t n = 0; n < calls; n++) call();
    const std::chrono::duration<double, std::micro> elapsed = std::chrono::steady_clock::now() - start;
    const double us = library.max(elapsed.count() / calls);
    const double worst = library.max(wrong + checkedCall(library, c, call));
    if (library.rank == 0) printf("%f %.0f\n", us, worst);
  }
}
