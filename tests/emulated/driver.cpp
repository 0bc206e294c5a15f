// A stand-in for the CUDA driver with two devices, built against NVIDIA's header. It prints each load and launch,
// as received through the real cuda-bindings.

#include <cuda.h>

#include <cstdio>
#include <cstring>
#include <vector>

struct CUctx_st {
  int device;
};
struct CUmod_st {
  CUcontext context;
};
struct CUfunc_st {
  CUcontext context;
  char name[64];
};
static CUctx_st contexts[] = {{0}, {1}};
static thread_local std::vector<CUcontext> stack;

extern "C" {

CUresult cuInit(unsigned) { return CUDA_SUCCESS; }
CUresult cuDeviceGet(CUdevice* device, int ordinal) { return *device = ordinal, ordinal < 2 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE; }
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  return *value = attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ? 8 + device : 0, CUDA_SUCCESS;
}
CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) { return *context = contexts + device, CUDA_SUCCESS; }
CUresult cuCtxPushCurrent(CUcontext context) { return stack.push_back(context), CUDA_SUCCESS; }
CUresult cuCtxPopCurrent(CUcontext* context) { return *context = stack.back(), stack.pop_back(), CUDA_SUCCESS; }

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  if (stack.empty()) return CUDA_ERROR_INVALID_CONTEXT;
  printf("load %.3s on %d\n", (const char*)image + 1, stack.back()->device);
  return *module = new CUmod_st{stack.back()}, CUDA_SUCCESS;
}
CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  return *function = new CUfunc_st{module->context}, strcpy((*function)->name, name), CUDA_SUCCESS;
}
CUresult cuLaunchKernel(CUfunction function, unsigned x, unsigned y, unsigned z, unsigned block_x, unsigned block_y,
                        unsigned block_z, unsigned shared, CUstream stream, void** parameters, void** extra) {
  if (stack.size() != 1 || stack.back() != function->context || extra) return CUDA_ERROR_INVALID_CONTEXT;
  long long *first = (long long*)parameters[0], *second = (long long*)parameters[1];
  printf("%s<<<(%u,%u,%u),(%u,%u,%u),%u,%llx>>>({%lld,%lld},%lld) on %d\n", function->name, x, y, z, block_x, block_y,
         block_z, shared, (long long)stream, first[0], first[1], second[0], stack.back()->device);
  return CUDA_SUCCESS;
}

CUresult cuGetProcAddress(const char* symbol, void** address, int, cuuint64_t, CUdriverProcAddressQueryResult*) {
  *address = nullptr;
#define OFFER(function) \
  if (!strcmp(symbol, #function)) *address = (void*)function;
  OFFER(cuInit) OFFER(cuDeviceGet) OFFER(cuDeviceGetAttribute) OFFER(cuDevicePrimaryCtxRetain) OFFER(cuCtxPushCurrent)
  OFFER(cuCtxPopCurrent) OFFER(cuModuleLoadData) OFFER(cuModuleGetFunction) OFFER(cuLaunchKernel)
  return CUDA_SUCCESS;
}

}
