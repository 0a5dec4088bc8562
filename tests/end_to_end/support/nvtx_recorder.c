// Stands in for a profiler: NVTX loads it through NVTX_INJECTION64_PATH, and it prints a line for each range
// of a domain that is opened or closed.

#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <stdio.h>

static nvtxDomainHandle_t create_domain(const char* name) { return (nvtxDomainHandle_t)name; }

static int push(nvtxDomainHandle_t domain, const nvtxEventAttributes_t* range) {
  fprintf(stderr, "nvtx %s %lu push %s\n", (const char*)domain, pthread_self(), range->message.ascii);
  return 0;
}

static int pop(nvtxDomainHandle_t domain) {
  fprintf(stderr, "nvtx %s %lu pop\n", (const char*)domain, pthread_self());
  return 0;
}

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table) {
  const NvtxExportTableCallbacks* callbacks = get_table(NVTX_ETID_CALLBACKS);
  NvtxFunctionTable table = NULL;
  unsigned int size = 0;
  if (!callbacks || !callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE2, &table, &size)) return 0;
  *table[NVTX_CBID_CORE2_DomainCreateA] = (NvtxFunctionPointer)create_domain;
  *table[NVTX_CBID_CORE2_DomainRangePushEx] = (NvtxFunctionPointer)push;
  *table[NVTX_CBID_CORE2_DomainRangePop] = (NvtxFunctionPointer)pop;
  return 1;
}
