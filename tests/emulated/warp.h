// Enough of CUDA to run our kernels on a CPU. Each thread of a warp is a fiber, and a shuffle is where they meet.

#include <math.h>
#include <string.h>
#include <ucontext.h>

#include <tuple>

#define __device__
#define __global__

struct Dim {
  unsigned x, y, z;
};
static Dim threadIdx, blockIdx, blockDim, gridDim;

template <class To, class From>
static To bits_as(From from) {
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}
static float __uint_as_float(unsigned bits) { return bits_as<float>(bits); }
static unsigned __float_as_uint(float number) { return bits_as<unsigned>(number); }
static float half_to_float(unsigned short bits) { return bits_as<_Float16>(bits); }
static unsigned short float_to_half(float number) { return bits_as<unsigned short>(_Float16(number)); }

namespace warp {

constexpr int SIZE = 32, STACK = 1 << 16;
static struct Lane {
  ucontext_t context;
  bool done;
  int distance;
  double sent, received;
  alignas(16) char stack[STACK];
} lanes[SIZE];
static ucontext_t scheduler;
static void (*body)();

static void start() {
  body();
  lanes[threadIdx.x % SIZE].done = true;
}

// Returns what went wrong, if anything did.
static const char* run(unsigned first_thread, bool backwards) {
  for (Lane& lane : lanes) {
    if (!lane.context.uc_link) getcontext(&lane.context);
    lane.context.uc_stack = {lane.stack, 0, STACK};
    lane.context.uc_link = &scheduler;
    lane.done = false;
    makecontext(&lane.context, start, 0);
  }
  while (true) {
    int done = 0;
    for (int turn = 0; turn < SIZE; ++turn) {
      int at = backwards ? SIZE - 1 - turn : turn;
      threadIdx.x = first_thread + at;
      swapcontext(&scheduler, &lanes[at].context);
      done += lanes[at].done;
    }
    if (done) return done == SIZE ? nullptr : "a thread left while others wait at a shuffle";
    for (int at = 0; at < SIZE; ++at) {
      if (lanes[at].distance != lanes[0].distance) return "the threads of a warp are at different shuffles";
      if (lanes[at].distance < 0) return "a shuffle names only part of the warp";
      lanes[at].received = lanes[at ^ lanes[0].distance].sent;
    }
  }
}

template <class... Parameters>
static const char* launch(void (*kernel)(Parameters...), const unsigned* shape, bool backwards, int count,
                          const char** data, const size_t* sizes) {
  static void (*function)(Parameters...);
  static std::tuple<Parameters...> values;
  const size_t wanted[] = {sizeof(Parameters)...};
  if (count != sizeof...(Parameters) || memcmp(wanted, sizes, sizeof wanted)) return "the parameters have other sizes";
  std::apply([&](auto&... value) { (memcpy(&value, *data++, sizeof value), ...); }, values);
  function = kernel, body = [] { std::apply(function, values); };
  gridDim = {shape[0], shape[1], shape[2]}, blockDim = {shape[3], 1, 1};
  if (gridDim.x >> 31 || gridDim.y >> 16 || gridDim.z >> 16 || blockDim.x > 1024 || blockDim.x % SIZE)
    return "no GPU has such a grid";
  size_t per_block = blockDim.x / SIZE, total = per_block * gridDim.x * gridDim.y * gridDim.z;
  for (size_t turn = 0; turn < total; ++turn) {
    size_t number = backwards ? total - 1 - turn : turn, block = number / per_block;
    blockIdx = {unsigned(block % gridDim.x), unsigned(block / gridDim.x % gridDim.y), unsigned(block / gridDim.x / gridDim.y)};
    if (const char* problem = run(number % per_block * SIZE, backwards)) return problem;
  }
  return nullptr;
}

}  // namespace warp

template <class Real>
static Real __shfl_xor_sync(unsigned mask, Real number, int distance) {
  warp::Lane& lane = warp::lanes[threadIdx.x % warp::SIZE];
  lane.sent = number, lane.distance = mask == 0xffffffff ? distance : -1;
  swapcontext(&lane.context, &warp::scheduler);
  return lane.received;
}

#define LAUNCHER(kernel)                                                                                        \
  extern "C" const char* launch_##kernel(const unsigned* shape, int backwards, int count, const char** data, \
                                         const size_t* sizes) {                                                 \
    return warp::launch(kernel, shape, backwards, count, data, sizes);                                          \
  }
