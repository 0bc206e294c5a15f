// What every kernel shares. The build defines VALUE and INDEX, and nothing here needs a CUDA header.
//
// A block is one-dimensional, and blockIdx.y counts the matrices of a batch. A "group" is `lanes` neighbouring
// threads of one warp that share a piece of work; `lanes` is a power of two.

typedef long long Size;

struct Half {
  unsigned short bits;
};
struct BFloat16 {
  unsigned short bits;
};
template <class Real>
struct alignas(2 * sizeof(Real)) Complex {
  Real re, im;
};

#ifdef __CUDA_ARCH__
__device__ inline float half_to_float(unsigned short bits) {
  float number;
  asm("cvt.f32.f16 %0, %1;" : "=f"(number) : "h"(bits));
  return number;
}
__device__ inline unsigned short float_to_half(float number) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(number));
  return bits;
}
#endif

// Numbers are stored as Value and added up as Sum, which is float for the half types.

template <class T>
__device__ inline T widen(T number) { return number; }
__device__ inline float widen(Half number) { return half_to_float(number.bits); }
__device__ inline float widen(BFloat16 number) { return __uint_as_float(unsigned(number.bits) << 16); }

template <class T>
__device__ inline void put(T& place, T number) { place = number; }
__device__ inline void put(Half& place, float number) { place.bits = float_to_half(number); }
__device__ inline void put(BFloat16& place, float number) {
  // Round to nearest, ties to even. The carry would turn some NaNs into infinity.
  unsigned bits = __float_as_uint(number);
  place.bits = number != number ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

typedef VALUE Value;
typedef INDEX Index;
typedef decltype(widen(Value())) Sum;

template <class Real>
__device__ inline Complex<Real> operator+(Complex<Real> a, Complex<Real> b) { return {a.re + b.re, a.im + b.im}; }
template <class Real>
__device__ inline Complex<Real> operator-(Complex<Real> a) { return {-a.re, -a.im}; }
template <class Real>
__device__ inline Complex<Real> operator*(Complex<Real> a, Complex<Real> b) {
  return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

__device__ inline float infinity() { return __uint_as_float(0x7f800000); }

// A batch of vectors, or of matrices whose rows are contiguous. Strides count elements, and may be zero or negative.
template <class T>
struct Strided {
  T* data;
  Size batch_stride, stride;
  __device__ T& operator[](Size at) const { return data[blockIdx.y * batch_stride + at * stride]; }
};

#ifdef VECTOR
// Neighbouring elements of a row, moved by one instruction.
struct alignas(VECTOR * sizeof(Value)) Vector {
  Value at[VECTOR];
};
__device__ inline Vector load(const Value& row, Size column) { return *reinterpret_cast<const Vector*>(&row + column); }
#endif

// An entry's place among the values. Without an `order`, entries and values are stored alike.
__device__ inline Size placed(const Index* order, Size entry) { return order ? order[entry] : entry; }

// Return the first position from `low` to `high` whose key is at least `wanted`.
template <class Key>
__device__ inline Size search(Size low, Size high, Index wanted, Key key) {
  while (low < high) {
    Size middle = low + (high - low) / 2;
    if (key(middle) < wanted) low = middle + 1;
    else high = middle;
  }
  return low;
}

struct Group {
  int lanes, lane;
  Size number;
  __device__ explicit Group(Size size)
      : lanes(size), lane(threadIdx.x & (size - 1)), number(Size(blockIdx.x) * (blockDim.x / lanes) + threadIdx.x / lanes) {}
};

template <class Real>
__device__ inline Real exchange(Real number, int distance) { return __shfl_xor_sync(0xffffffff, number, distance); }
template <class Real>
__device__ inline Complex<Real> exchange(Complex<Real> number, int distance) {
  return {exchange(number.re, distance), exchange(number.im, distance)};
}

// Give every lane the group's total, added in a fixed order. The whole warp must call this, idle threads too.
__device__ inline Sum total_of(const Group& group, Sum number) {
  for (int distance = group.lanes / 2; distance; distance /= 2) number = number + exchange(number, distance);
  return number;
}

// Rows cut into segments of bounded length; see segments.py. A target that is not negative is a whole row.
// Otherwise ~target numbers a piece of a long row, whose partial result a second kernel takes up.
struct Segments {
  Size count;
  const Index *bounds, *targets;
};
struct LongRows {
  Size count;
  const Index *rows, *first_pieces;
};
