/* The constants of DLPack, taken from the specification of its ABI. */
#ifndef VT_BASE_DLPACK_H
#define VT_BASE_DLPACK_H

#include "base/tensor_types.h"

enum { VT_DL_CPU = 1, VT_DL_CUDA = 2, VT_DL_CUDA_HOST = 3, VT_DL_CUDA_MANAGED = 13 };

static inline bool vt_dl_is_on_host(const VtDLTensor *tensor) {
    return tensor->device.device_type == VT_DL_CPU || tensor->device.device_type == VT_DL_CUDA_HOST;
}

static inline uint8_t vt_dl_code(VtDtype dtype) {
    enum { UINT = 1, FLOAT = 2, BFLOAT = 4 };
    return dtype == VT_UINT8 || dtype == VT_UINT16 ? UINT : dtype == VT_BFLOAT16 ? BFLOAT : FLOAT;
}

/* Returns the tensor's VtDtype, or -1 if it has another type. */
static inline int vt_dl_dtype(const VtDLTensor *tensor) {
    for (int dtype = 0; dtype < VT_DTYPE_COUNT; dtype++)
        if (tensor->dtype.code == vt_dl_code((VtDtype)dtype) &&
            tensor->dtype.bits == 8 * vt_dtype_size((VtDtype)dtype) && tensor->dtype.lanes == 1)
            return dtype;
    return -1;
}

#endif
