// gloo RANK SIZE DIRECTORY PORT
#include <gloo/allgather.h>
#include <gloo/allreduce.h>
#include <gloo/alltoall.h>
#include <gloo/barrier.h>
#include <gloo/broadcast.h>
#include <gloo/math.h>
#include <gloo/reduce_scatter.h>
#include <gloo/rendezvous/context.h>
#include <gloo/rendezvous/file_store.h>
#include <gloo/transport/tcp/device.h>

#include "driver.h"

static std::shared_ptr<gloo::rendezvous::Context> context;

using Reduction = void (*)(void*, const void*, const void*, size_t);

static void allReduce(Case& c) {
  gloo::AllreduceOptions options(context);
  options.setOutput(c.send.data(), c.count);
  options.setReduceFunction(static_cast<Reduction>(&gloo::sum<float>));
  gloo::allreduce(options);
}

template <typename Options>
static std::function<void()> twoBuffers(Case& c, size_t sendCount, void (*run)(Options&)) {
  return [&c, sendCount, run] {
    Options options(context);
    options.setInput(c.send.data(), sendCount);
    options.setOutput(c.recv.data(), c.count);
    run(options);
  };
}

static std::function<void()> prepare(Case& c) {
  if (c.collective == "allReduce") return [&c] { allReduce(c); };
  if (c.collective == "allGather") return twoBuffers(c, c.block, gloo::allgather);
  if (c.collective == "allToAll") return twoBuffers(c, c.count, gloo::alltoall);
  if (c.collective == "broadcast") {
    return [&c] {
      gloo::BroadcastOptions options(context);
      options.setOutput(c.send.data(), c.count);
      options.setRoot(0);
      gloo::broadcast(options);
    };
  }
  const auto algorithm = std::make_shared<gloo::ReduceScatterHalvingDoubling<float>>(
      context, std::vector<float*>{c.send.data()}, c.count, std::vector<int>(context->size, c.block));
  return [algorithm] { algorithm->run(); };
}

static void barrier() {
  gloo::BarrierOptions options(context);
  gloo::barrier(options);
}

int main(int, char** argv) {
  auto device = gloo::transport::tcp::CreateDevice("127.0.0.1");
  gloo::rendezvous::FileStore store(argv[3]);
  context = std::make_shared<gloo::rendezvous::Context>(atoi(argv[1]), atoi(argv[2]));
  context->connectFullMesh(store, device);
  obey({context->rank, context->size, prepare, barrier, true}, atoi(argv[4]));
  // Tearing the context down would race with peers that do the same.
  _exit(0);
}
