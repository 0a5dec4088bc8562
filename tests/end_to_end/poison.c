// Preloaded into a rank, it makes the rank fault when a step holds the prompt [7, 77, 177, 17].

#include <mpi.h>
#include <stdint.h>
#include <string.h>

int MPI_Bcast(void* buffer, int count, MPI_Datatype type, int root, MPI_Comm group) {
  static const int32_t poison[] = {7, 77, 177, 17};
  const int status = PMPI_Bcast(buffer, count, type, root, group);
  if (type == MPI_UINT8_T && memmem(buffer, count, poison, sizeof poison) != NULL) *(volatile int*)NULL = 0;
  return status;
}
