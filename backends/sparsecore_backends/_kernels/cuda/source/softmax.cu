// Softmax by rows if DERIVATIVE is 0. If it is 1, `first * (second - s)`, where s sums `first * second` over the row.
//
// Either is a summary of the row, then a map of its entries. `whole_rows` does both for a row of one segment, and
// stores the summary of any other segment. `pieces` joins those summaries and maps the rest.

#include "common.cuh"

struct Summary {
  Sum largest, total;
};

struct Operands {
  Strided<const Value> first, second;
  Strided<Value> out;
};

#if DERIVATIVE

__device__ inline Summary summary_of(const Operands& operands, Size entry) {
  return {0, widen(operands.first[entry]) * widen(operands.second[entry])};
}

template <class Item>
__device__ inline Summary join(const Group& group, Size start, Size stop, Item item) {
  Sum total = 0;
  for (Size at = start + group.lane; at < stop; at += group.lanes) total += item(at).total;
  return {0, total_of(group, total)};
}

__device__ inline Sum result(const Operands& operands, Size entry, Summary row) {
  return widen(operands.first[entry]) * (widen(operands.second[entry]) - row.total);
}

#else

__device__ inline Summary summary_of(const Operands& operands, Size entry) { return {widen(operands.first[entry]), 1}; }

// A row of only -inf is shifted by nothing, which leaves zeros.
__device__ inline Sum power(Sum score, Sum largest) { return exp(largest == -infinity() ? score : score - largest); }

template <class Item>
__device__ inline Summary join(const Group& group, Size start, Size stop, Item item) {
  // A NaN is passed over here, and reaches the whole row through the total.
  Sum largest = -infinity(), total = 0;
  for (Size at = start + group.lane; at < stop; at += group.lanes) largest = fmax(largest, item(at).largest);
  for (int distance = group.lanes / 2; distance; distance /= 2) largest = fmax(largest, exchange(largest, distance));
  for (Size at = start + group.lane; at < stop; at += group.lanes) total += item(at).total * power(item(at).largest, largest);
  return {largest, total_of(group, total)};
}

__device__ inline Sum result(const Operands& operands, Size entry, Summary row) {
  return row.total == 0 ? 0 : power(widen(operands.first[entry]), row.largest) / row.total;
}

#endif

__device__ inline void map(const Group& group, Size start, Size stop, const Operands& operands, Summary row) {
  for (Size entry = start + group.lane; entry < stop; entry += group.lanes) put(operands.out[entry], result(operands, entry, row));
}

extern "C" __global__ void whole_rows(Size lanes, Segments segments, Operands operands, Strided<Sum> partial) {
  Group group(lanes);
  bool busy = group.number < segments.count;
  Size start = busy ? segments.bounds[group.number] : 0, stop = busy ? segments.bounds[group.number + 1] : 0;
  Summary summary = join(group, start, stop, [&](Size entry) { return summary_of(operands, entry); });
  if (!busy) return;
  Size target = segments.targets[group.number];
  if (target >= 0) map(group, start, stop, operands, summary);
  else if (group.lane == 0) (&partial[~target])[0] = summary.largest, (&partial[~target])[1] = summary.total;
}

// A group takes one of `count` pieces, which is segment `places[piece]` and belongs to long row `owners[piece]`.
extern "C" __global__ void pieces(Size lanes, Size count, const Index* places, const Index* owners, Segments segments,
                                  LongRows long_rows, Operands operands, Strided<const Sum> partial) {
  Group group(lanes);
  bool busy = group.number < count;
  Size row = busy ? owners[group.number] : 0;
  Summary summary = join(group, long_rows.first_pieces[row], long_rows.first_pieces[row + busy],
                         [&](Size piece) { return Summary{(&partial[piece])[0], (&partial[piece])[1]}; });
  if (!busy) return;
  Size segment = places[group.number];
  map(group, segments.bounds[segment], segments.bounds[segment + 1], operands, summary);
}
