// The sum of two sparse matrices, along a plan.

#include "common.cuh"

struct Summand {
  // `order` sorts each row by column, and so by slot.
  const Index *indptr, *order, *slots;
  Strided<const Value> values;
  double re, im;
};

template <class Real>
__device__ inline Real times(Real number, double re, double) { return number * Real(re); }
template <class Real>
__device__ inline Complex<Real> times(Complex<Real> number, double re, double im) {
  // As 1 + 0i, a unit factor would turn a complex infinity into NaN.
  if (im == 0 && (re == 1 || re == -1)) return re == 1 ? number : -number;
  return number * Complex<Real>{Real(re), Real(im)};
}

__device__ inline Sum share_of(const Summand& side, Size row, Index slot) {
  auto slot_at = [&](Size at) { return side.slots[placed(side.order, at)]; };
  Size stop = side.indptr[row + 1];
  Sum sum = Sum();
  for (Size at = search(side.indptr[row], stop, slot, slot_at); at < stop && slot_at(at) == slot; ++at)
    sum = sum + times(widen(side.values[placed(side.order, at)]), side.re, side.im);
  return sum;
}

// A thread takes one slot and looks for the entries that fall in it. Slots are only compared, so a plan that its
// holder has damaged cannot make this read or write out of bounds.
extern "C" __global__ void planned_add(Size nnz, const Index* rows, Summand left, Summand right, Strided<Value> out) {
  Size slot = Group(1).number;
  if (slot < nnz) put(out[slot], share_of(left, rows[slot], slot) + share_of(right, rows[slot], slot));
}
