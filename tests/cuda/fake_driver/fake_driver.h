/* A strict fake of NVIDIA's driver, built against the toolkit's own cuda.h.
 *
 * Work on a stream is only queued. It runs when the host waits for it, directly or indirectly, and no sooner.
 * So a missing wait gives stale or poisoned bytes. The host cannot dereference device addresses. Whatever the
 * real driver would refuse, or leaves undefined, is recorded as a fault. */
#pragma once

#include <cuda.h>

#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <string>

#define LOCKED std::lock_guard<std::recursive_mutex> locked(fake_driver::mutex())
#define NEEDS_CONTEXT                                                                                        \
    LOCKED;                                                                                                  \
    if (fake_driver::current_device() < 0)                                                                   \
    return fake_driver::fault(std::string(__func__) + " without a context")

/* For a call that may allocate or wait, and so would spoil another thread's capture of a graph. */
#define UNSAFE_IN_CAPTURE                                                                                    \
    NEEDS_CONTEXT;                                                                                           \
    if (fake_driver::spoils_capture())                                                                       \
    return fake_driver::fault(std::string(__func__) + " spoils a capture")

namespace fake_driver {

std::recursive_mutex &mutex();
/* Counts and settings, which the tests read and write by name. */
int64_t &number(const std::string &name);
CUresult fault(const std::string &what);
int current_device();
bool spoils_capture();

CUdeviceptr allocate(size_t size);
bool release(CUdeviceptr address);
/* Returns where the bytes really are. Unless they all lie in one live block of the device, it records a fault
 * and returns null. */
uint8_t *translate(CUdeviceptr address, size_t size, int device);

CUresult enqueue(CUstream stream, std::function<void()> work);

} // namespace fake_driver
