// Dense times dense, at a pattern's entries. The build defines VECTOR and ENTRIES.

#include "common.cuh"

// A group takes ENTRIES neighbouring entries, so a row's length does not matter, and its lanes share the columns.
// Neighbours mostly lie in one row, whose vector of `lhs` is then loaded once.
extern "C" __global__ void sddmm(Size lanes, Size width, Size nnz, const Index* rows, const Index* indices,
                                 Strided<const Value> lhs, Strided<const Value> rhs_t, Strided<Value> out) {
  Group group(lanes);
  Size first = group.number * ENTRIES;
  Sum sums[ENTRIES] = {};
  if (first < nnz) {
    Index row[ENTRIES], column[ENTRIES];
    for (int n = 0; n < ENTRIES; ++n) {
      Size entry = first + n < nnz ? first + n : first;
      row[n] = rows[entry], column[n] = indices[entry];
    }
    for (Size at = group.lane * VECTOR; at < width; at += lanes * VECTOR) {
      Vector left = load(lhs[row[0]], at), right[ENTRIES];
      for (int n = 0; n < ENTRIES; ++n) right[n] = load(rhs_t[column[n]], at);
      for (int n = 0; n < ENTRIES; ++n) {
        if (n && row[n] != row[n - 1]) left = load(lhs[row[n]], at);
        for (int k = 0; k < VECTOR; ++k) sums[n] = sums[n] + widen(left.at[k]) * widen(right[n].at[k]);
      }
    }
  }
  for (int n = 0; n < ENTRIES; ++n) {
    Sum total = total_of(group, sums[n]);
    if (group.lane == 0 && first + n < nnz) put(out[first + n], total);
  }
}
