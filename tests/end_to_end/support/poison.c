// Preloaded into a rank, it makes the rank fault when a step holds the prompt [7, 77, 177, 17].

#include <mpi.h>
#include <stdint.h>
#include <string.h>

static void fault_on_poison(const void* buffer, int count, MPI_Datatype type) {
  static const int32_t poison[] = {7, 77, 177, 17};
  if ((type == MPI_UINT8_T || type == MPI_BYTE) && memmem(buffer, count, poison, sizeof poison) != NULL)
    *(volatile int*)NULL = 0;
}

int MPI_Bcast(void* buffer, int count, MPI_Datatype type, int root, MPI_Comm group) {
  const int code = PMPI_Bcast(buffer, count, type, root, group);
  fault_on_poison(buffer, count, type);
  return code;
}

int MPI_Mrecv(void* buffer, int count, MPI_Datatype type, MPI_Message* message, MPI_Status* status) {
  const int code = PMPI_Mrecv(buffer, count, type, message, status);
  fault_on_poison(buffer, count, type);
  return code;
}
