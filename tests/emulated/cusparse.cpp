// A stand-in for cuSPARSE on host memory. NVIDIA's header fixes the signatures and constants, and it refuses
// whatever the manual does not promise to compute correctly and repeatably.

#include <cusparse.h>

#include <algorithm>
#include <complex>
#include <vector>

#define REQUIRE(condition) \
  if (!(condition)) return problem = #condition, CUSPARSE_STATUS_INVALID_VALUE

static const char* problem = "";
static int64_t live_descriptors, products, last_stream;
constexpr size_t WORKSPACE = 96;

struct cusparseContext {};
struct cusparseSpMatDescr {
  int64_t rows, columns, nnz;
  void *indptr, *indices, *values;
  bool wide;
  cudaDataType type;
  int64_t at(void* array, int64_t i) const { return wide ? ((int64_t*)array)[i] : ((int32_t*)array)[i]; }
};
struct cusparseDnMatDescr {
  int64_t rows, columns, ld;
  void* values;
  cudaDataType type;
};
struct cusparseDnVecDescr : cusparseDnMatDescr {};

static bool aligned(const void* pointer) { return pointer && uintptr_t(pointer) % 16 == 0; }

template <class T>
static void multiply(const void* alpha, const cusparseSpMatDescr& a, const cusparseDnMatDescr& b, const void* beta,
                     const cusparseDnMatDescr& c) {
  for (int64_t i = 0; i < c.rows; ++i)
    for (int64_t k = 0; k < c.columns; ++k) {
      T sum = 0, &out = ((T*)c.values)[i * c.ld + k];
      for (int64_t e = a.at(a.indptr, i); e < a.at(a.indptr, i + 1); ++e)
        sum += ((T*)a.values)[e] * ((T*)b.values)[a.at(a.indices, e) * b.ld + k];
      out = *(T*)alpha * sum + *(T*)beta * out;
    }
}

static cusparseStatus_t product(const void* alpha, const cusparseSpMatDescr& a, const cusparseDnMatDescr& b,
                                const void* beta, const cusparseDnMatDescr& c, cudaDataType type, void* workspace) {
  REQUIRE(a.columns == b.rows && a.rows == c.rows && b.columns == c.columns);
  REQUIRE(a.type == type && b.type == type && c.type == type);
  REQUIRE(aligned(a.values) && aligned(b.values) && aligned(c.values) && aligned(workspace));
  std::fill_n((char*)workspace, WORKSPACE, 1);
  for (int64_t i = 0; i < a.rows; ++i) {
    std::vector<int64_t> row;
    for (int64_t e = a.at(a.indptr, i); e < a.at(a.indptr, i + 1); ++e) row.push_back(a.at(a.indices, e));
    std::sort(row.begin(), row.end());
    REQUIRE(std::adjacent_find(row.begin(), row.end()) == row.end());
  }
  REQUIRE(type == CUDA_R_32F || type == CUDA_R_64F || type == CUDA_C_32F || type == CUDA_C_64F);
  (type == CUDA_R_32F   ? multiply<float>
   : type == CUDA_R_64F ? multiply<double>
   : type == CUDA_C_32F ? multiply<std::complex<float>>
                        : multiply<std::complex<double>>)(alpha, a, b, beta, c);
  ++products;
  return CUSPARSE_STATUS_SUCCESS;
}

template <class T>
static cusparseStatus_t keep(T** place, T made) { return *place = new T(made), ++live_descriptors, CUSPARSE_STATUS_SUCCESS; }
template <class T>
static cusparseStatus_t drop(const T* descriptor) { return delete descriptor, --live_descriptors, CUSPARSE_STATUS_SUCCESS; }
template <class T>
static cusparseStatus_t point(T* descriptor, void* values) { return descriptor->values = values, CUSPARSE_STATUS_SUCCESS; }

extern "C" {

void counters(int64_t* out) { out[0] = live_descriptors, out[1] = products, out[2] = last_stream; }

const char* cusparseGetErrorString(cusparseStatus_t) { return problem; }
cusparseStatus_t cusparseCreate(cusparseHandle_t* handle) { return *handle = new cusparseContext, CUSPARSE_STATUS_SUCCESS; }
cusparseStatus_t cusparseSetStream(cusparseHandle_t handle, cudaStream_t stream) {
  REQUIRE(handle);
  return last_stream = int64_t(stream), CUSPARSE_STATUS_SUCCESS;
}

cusparseStatus_t cusparseCreateCsr(cusparseSpMatDescr_t* made, int64_t rows, int64_t columns, int64_t nnz, void* indptr,
                                   void* indices, void* values, cusparseIndexType_t offset, cusparseIndexType_t index,
                                   cusparseIndexBase_t base, cudaDataType type) {
  REQUIRE(nnz > 0 && __int128(rows) * columns >= nnz && base == CUSPARSE_INDEX_BASE_ZERO);
  REQUIRE(offset == index && (index == CUSPARSE_INDEX_32I || index == CUSPARSE_INDEX_64I));
  return keep(made, {rows, columns, nnz, indptr, indices, values, index == CUSPARSE_INDEX_64I, type});
}
cusparseStatus_t cusparseCreateDnVec(cusparseDnVecDescr_t* made, int64_t size, void* values, cudaDataType type) {
  return keep(made, {{size, 1, 1, values, type}});
}
cusparseStatus_t cusparseCreateDnMat(cusparseDnMatDescr_t* made, int64_t rows, int64_t columns, int64_t ld, void* values,
                                     cudaDataType type, cusparseOrder_t order) {
  REQUIRE(order == CUSPARSE_ORDER_ROW && ld >= columns && columns > 0);
  return keep(made, {rows, columns, ld, values, type});
}
cusparseStatus_t cusparseSpMatSetValues(cusparseSpMatDescr_t a, void* values) { return point(a, values); }
cusparseStatus_t cusparseDnVecSetValues(cusparseDnVecDescr_t x, void* values) { return point(x, values); }
cusparseStatus_t cusparseDnMatSetValues(cusparseDnMatDescr_t x, void* values) { return point(x, values); }
cusparseStatus_t cusparseDestroySpMat(cusparseConstSpMatDescr_t a) { return drop(a); }
cusparseStatus_t cusparseDestroyDnVec(cusparseConstDnVecDescr_t x) { return drop(x); }
cusparseStatus_t cusparseDestroyDnMat(cusparseConstDnMatDescr_t x) { return drop(x); }

#define SPMV cusparseHandle_t, cusparseOperation_t op, const void *alpha, cusparseConstSpMatDescr_t a, \
             cusparseConstDnVecDescr_t x, const void *beta, cusparseDnVecDescr_t y, cudaDataType type, cusparseSpMVAlg_t algorithm
#define SPMM cusparseHandle_t, cusparseOperation_t op, cusparseOperation_t op_b, const void *alpha, cusparseConstSpMatDescr_t a, \
             cusparseConstDnMatDescr_t b, const void *beta, cusparseDnMatDescr_t c, cudaDataType type, cusparseSpMMAlg_t algorithm

cusparseStatus_t cusparseSpMV_bufferSize(SPMV, size_t* size) { return *size = WORKSPACE, CUSPARSE_STATUS_SUCCESS; }
cusparseStatus_t cusparseSpMV(SPMV, void* workspace) {
  REQUIRE(op == CUSPARSE_OPERATION_NON_TRANSPOSE && algorithm == CUSPARSE_SPMV_CSR_ALG2);
  return product(alpha, *a, *x, beta, *y, type, workspace);
}
cusparseStatus_t cusparseSpMM_bufferSize(SPMM, size_t* size) {
  // One width is refused, so that the way out gets tested.
  return *size = WORKSPACE, b->columns == 33 ? CUSPARSE_STATUS_NOT_SUPPORTED : CUSPARSE_STATUS_SUCCESS;
}
cusparseStatus_t cusparseSpMM_preprocess(SPMM, void* workspace) {
  REQUIRE(aligned(workspace));
  return CUSPARSE_STATUS_SUCCESS;
}
cusparseStatus_t cusparseSpMM(SPMM, void* workspace) {
  REQUIRE(op == CUSPARSE_OPERATION_NON_TRANSPOSE && op_b == op && algorithm == CUSPARSE_SPMM_CSR_ALG3);
  return product(alpha, *a, *b, beta, *c, type, workspace);
}

}
