// Sparse times dense. The build defines VECTOR, and SIGN: 0 to sum, 1 for the maximum and -1 for the minimum.

#include "common.cuh"

#if SIGN
__device__ inline Sum identity() { return -SIGN * infinity(); }
__device__ inline Sum fold(Sum held, Sum term) { return term != term || SIGN * term > SIGN * held ? term : held; }
#else
__device__ inline Sum identity() { return Sum(); }
__device__ inline Sum fold(Sum held, Sum term) { return held + term; }
#endif

// A group takes one segment, and each lane VECTOR columns of it, so that a dense row is read in whole cache lines.
// blockIdx.z counts tiles of columns. An element adds up its terms in stored order, whatever the launch shape.
extern "C" __global__ void spmm(Size lanes, Size width, Segments segments, const Index* indices, const Index* order,
                                Strided<const Value> values, Strided<const Value> rhs, Strided<Sum> partial,
                                Strided<Value> out) {
  constexpr int IN_FLIGHT = 4;
  Group group(lanes);
  if (group.number >= segments.count) return;
  Size start = segments.bounds[group.number], stop = segments.bounds[group.number + 1];
  Size target = segments.targets[group.number];
  for (Size column = (blockIdx.z * lanes + group.lane) * VECTOR; column < width; column += gridDim.z * lanes * VECTOR) {
    Sum held[VECTOR];
    for (int k = 0; k < VECTOR; ++k) held[k] = start < stop ? identity() : Sum();
    Size entry = start;
    // All loads of a round are issued before the first is waited for.
    for (; entry + IN_FLIGHT <= stop; entry += IN_FLIGHT) {
      Sum factors[IN_FLIGHT];
      Vector rows[IN_FLIGHT];
      for (int n = 0; n < IN_FLIGHT; ++n) {
        factors[n] = widen(values[placed(order, entry + n)]);
        rows[n] = load(rhs[indices[entry + n]], column);
      }
      for (int n = 0; n < IN_FLIGHT; ++n)
        for (int k = 0; k < VECTOR; ++k) held[k] = fold(held[k], factors[n] * widen(rows[n].at[k]));
    }
    for (; entry < stop; ++entry) {
      Sum factor = widen(values[placed(order, entry)]);
      Vector row = load(rhs[indices[entry]], column);
      for (int k = 0; k < VECTOR; ++k) held[k] = fold(held[k], factor * widen(row.at[k]));
    }
    if (target < 0) {
      for (int k = 0; k < VECTOR; ++k) (&partial[~target])[column + k] = held[k];
    } else {
      Vector result;
      for (int k = 0; k < VECTOR; ++k) put(result.at[k], held[k]);
      *reinterpret_cast<Vector*>(&out[target] + column) = result;
    }
  }
}

#if !SIGN
// With one column, the lanes of a group share a segment's entries instead.
extern "C" __global__ void spmv(Size lanes, Segments segments, const Index* indices, const Index* order,
                                Strided<const Value> values, Strided<const Value> x, Strided<Sum> partial,
                                Strided<Value> out) {
  Group group(lanes);
  bool busy = group.number < segments.count;
  Sum sum = Sum();
  if (busy)
    for (Size entry = Size(segments.bounds[group.number]) + group.lane; entry < segments.bounds[group.number + 1]; entry += lanes)
      sum = sum + widen(values[placed(order, entry)]) * widen(x[indices[entry]]);
  sum = total_of(group, sum);
  if (!busy || group.lane) return;
  Size target = segments.targets[group.number];
  if (target < 0) partial[~target] = sum;
  else put(out[target], sum);
}
#endif

// A thread takes one element of a long row, and folds its pieces in order.
extern "C" __global__ void join_pieces(Size width, LongRows long_rows, Strided<const Sum> partial, Strided<Value> out) {
  Size element = Group(1).number, row = element / width, column = element % width;
  if (row >= long_rows.count) return;
  Sum held = identity();
  for (Size piece = long_rows.first_pieces[row]; piece < long_rows.first_pieces[row + 1]; ++piece)
    held = fold(held, (&partial[piece])[column]);
  put((&out[long_rows.rows[row]])[column], held);
}
