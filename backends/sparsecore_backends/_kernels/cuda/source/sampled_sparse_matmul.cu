// A sparse product at a mask's entries.

#include "common.cuh"

// Sorted rows without duplicates.
struct Rows {
  const Index *indptr, *indices;
  Strided<const Value> values;
};

// A group takes one entry (i, j): the dot product of row i of `left` and row j of `right_t`. Its lanes share the
// shorter row and search the longer, so a hub costs its leaves a logarithm and not its length.
extern "C" __global__ void sampled_sparse_matmul(Size lanes, Size nnz, const Index* rows, const Index* indices,
                                                 Rows left, Rows right_t, Strided<Value> out) {
  Group group(lanes);
  bool busy = group.number < nnz;
  Sum sum = Sum();
  if (busy) {
    Size i = rows[group.number], j = indices[group.number];
    bool left_is_shorter = left.indptr[i + 1] - left.indptr[i] <= right_t.indptr[j + 1] - right_t.indptr[j];
    Rows walked = left_is_shorter ? left : right_t, searched = left_is_shorter ? right_t : left;
    Size walked_row = left_is_shorter ? i : j, searched_row = left_is_shorter ? j : i;
    Size found = searched.indptr[searched_row], stop = searched.indptr[searched_row + 1];
    for (Size entry = Size(walked.indptr[walked_row]) + group.lane; entry < walked.indptr[walked_row + 1]; entry += lanes) {
      Index wanted = walked.indices[entry];
      found = search(found, stop, wanted, [&](Size at) { return searched.indices[at]; });
      if (found < stop && searched.indices[found] == wanted)
        sum = sum + widen(walked.values[entry]) * widen(searched.values[found]);
    }
  }
  sum = total_of(group, sum);
  if (busy && group.lane == 0) put(out[group.number], sum);
}
