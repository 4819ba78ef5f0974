/* The fake driver's contexts, memory, streams and events. */
#include "fake_driver.h"

#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <set>
#include <vector>

using namespace fake_driver;

struct CUctx_st {
    int device;
};

struct CUstream_st {
    int device;
    std::deque<std::function<void()>> pending;
    size_t done = 0;

    size_t end() const { return done + pending.size(); }
    void run_to(size_t count) {
        while (done < count) {
            auto work = std::move(pending.front());
            pending.pop_front();
            done++;
            work();
        }
    }
    void wait_for(CUstream_st *other, size_t count) {
        pending.push_back([=] { other->run_to(count); });
    }
};

struct CUevent_st {
    int device;
    CUstream_st *stream;
    size_t count;
};

namespace {

constexpr int DEVICES = 2;
constexpr CUdeviceptr DEVICE_BIT = 1ULL << 55;

struct Block {
    size_t size;
    int device;
};

/* The state is never destroyed, because tensors are still released while the process exits. */
struct State {
    std::recursive_mutex mutex;
    std::map<std::string, int64_t> numbers;
    std::string faults, reported;
    std::map<CUdeviceptr, Block> blocks;
    std::map<const uint8_t *, size_t> pinned;
    std::set<CUstream> streams, all_streams, captured;
    std::set<CUevent> events;
    CUstream_st defaults[DEVICES][2];
    CUctx_st contexts[DEVICES] = {{0}, {1}};
    pid_t started_in = 0;
} &state = *new State;

thread_local CUcontext context_stack[8];
thread_local int context_depth;
thread_local CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

CUstream find_stream(CUstream stream) {
    if ((uintptr_t)stream <= 2)
        return &state.defaults[current_device()][stream == CU_STREAM_PER_THREAD];
    if (state.streams.count(stream) && stream->device == current_device())
        return stream;
    fault("a stream that is destroyed, or another device's");
    return nullptr;
}

/* The two default streams wait for each other. */
CUstream stream_to_add_to(CUstream handle) {
    CUstream stream = find_stream(handle), defaults = state.defaults[current_device()];
    if (state.captured.count(stream))
        fault("work on a stream that is being captured");
    if ((uintptr_t)handle <= 2) {
        CUstream other = stream == defaults ? defaults + 1 : defaults;
        if (!other->pending.empty())
            stream->wait_for(other, other->end());
    }
    return stream;
}

bool is_pinned(const void *data, size_t size) {
    auto after = state.pinned.upper_bound((const uint8_t *)data);
    return after != state.pinned.begin() &&
           (const uint8_t *)data + size <= std::prev(after)->first + std::prev(after)->second;
}

CUresult copy(const char *kind, CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
    number(kind) += (int64_t)size;
    bool from_host = !(from & DEVICE_BIT);
    if (from_host && !is_pinned((void *)from, size))
        return fault("an upload from pageable memory, which would block");
    return enqueue(stream, [=, device = current_device()] {
        uint8_t *in = from_host ? (uint8_t *)from : translate(from, size, device);
        uint8_t *out = to & DEVICE_BIT ? translate(to, size, device) : (uint8_t *)to;
        if (from_host && !is_pinned(in, size))
            fault("pinned memory was freed before its upload");
        else if (in && out)
            memcpy(out, in, size);
    });
}

} // namespace

std::recursive_mutex &fake_driver::mutex() { return state.mutex; }

int64_t &fake_driver::number(const std::string &name) { return state.numbers[name]; }

CUresult fake_driver::fault(const std::string &what) {
    if (state.faults.size() < 1000)
        state.faults += what + "\n";
    return CUDA_ERROR_INVALID_VALUE;
}

int fake_driver::current_device() { return context_depth ? context_stack[context_depth - 1]->device : -1; }

bool fake_driver::spoils_capture() {
    return !state.captured.empty() && capture_mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
}

CUdeviceptr fake_driver::allocate(size_t size) {
    int64_t room = number("memory limit") ? number("memory limit") : 1LL << 33;
    void *data;
    if (size > (size_t)std::max<int64_t>(room - number("live bytes"), 0) || posix_memalign(&data, 256, size))
        return 0;
    CUdeviceptr address = (CUdeviceptr)memset(data, 0xA5, size) | DEVICE_BIT;
    state.blocks[address] = {size, current_device()};
    number("live bytes") += (int64_t)size;
    return address;
}

bool fake_driver::release(CUdeviceptr address) {
    auto block = state.blocks.extract(address);
    if (block) {
        number("live bytes") -= (int64_t)block.mapped().size;
        free((void *)(address ^ DEVICE_BIT));
    }
    return !block.empty();
}

uint8_t *fake_driver::translate(CUdeviceptr address, size_t size, int device) {
    auto block = state.blocks.upper_bound(address);
    if (block != state.blocks.begin() && (--block)->second.device == device &&
        address + size <= block->first + block->second.size)
        return (uint8_t *)(address ^ DEVICE_BIT);
    fault("an access outside the device's live memory");
    return nullptr;
}

CUresult fake_driver::enqueue(CUstream handle, std::function<void()> work) {
    CUstream stream = stream_to_add_to(handle);
    if (stream)
        stream->pending.push_back(std::move(work));
    return stream ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

extern "C" {

/* ---- For the tests ---- */

int64_t *fake_driver_number(const char *name) {
    LOCKED;
    return &number(name);
}

const char *fake_driver_take_faults() {
    LOCKED;
    state.reported = std::move(state.faults);
    state.faults.clear();
    return state.reported.c_str();
}

int fake_driver_unimplemented(const char *name) {
    LOCKED;
    return fault(std::string(name) + " is not stood in for");
}

/* ---- Devices and contexts ---- */

CUresult cuInit(unsigned) {
    LOCKED;
    if (state.started_in && state.started_in != getpid())
        return CUDA_ERROR_NOT_INITIALIZED;
    state.started_in = getpid();
    return (CUresult)number("result of cuInit");
}

CUresult cuGetErrorName(CUresult, const char **name) {
    *name = "CUDA_ERROR_OF_THE_FAKE_DRIVER";
    return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult result, const char **text) { return cuGetErrorName(result, text); }

CUresult cuDeviceGetCount(int *count) {
    *count = DEVICES;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    *device = ordinal;
    return ordinal >= 0 && ordinal < DEVICES ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device) {
    snprintf(name, (size_t)size, "Stand-in %d", device);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice) {
    *value = 512;
    return attribute == CU_DEVICE_ATTRIBUTE_TEXTURE_ALIGNMENT ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    *context = &state.contexts[device];
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice) { return CUDA_SUCCESS; }

CUresult cuCtxPushCurrent(CUcontext context) {
    if (state.started_in != getpid() || context_depth == 8)
        abort();
    LOCKED;
    context_stack[context_depth++] = context;
    number("pushed contexts")++;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context) {
    NEEDS_CONTEXT;
    *context = context_stack[--context_depth];
    number("pushed contexts")--;
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize() {
    NEEDS_CONTEXT;
    if (!state.captured.empty())
        return fault("cuCtxSynchronize spoils a capture, in any mode");
    number("device waits")++;
    for (CUstream stream : state.all_streams)
        if (stream->device == current_device())
            stream->run_to(stream->end());
    for (auto &stream : state.defaults[current_device()])
        stream.run_to(stream.end());
    return CUDA_SUCCESS;
}

/* ---- Memory ---- */

CUresult cuMemAlloc(CUdeviceptr *address, size_t size) {
    UNSAFE_IN_CAPTURE;
    number("allocations")++;
    *address = size ? allocate(size) : 0;
    return *address ? CUDA_SUCCESS : size ? CUDA_ERROR_OUT_OF_MEMORY : fault("an allocation of nothing");
}

CUresult cuMemFree(CUdeviceptr address) {
    UNSAFE_IN_CAPTURE;
    return release(address) ? CUDA_SUCCESS : fault("cuMemFree of what is not allocated");
}

CUresult cuMemHostAlloc(void **data, size_t size, unsigned) {
    UNSAFE_IN_CAPTURE;
    state.pinned[(uint8_t *)(*data = malloc(size))] = size;
    number("allocations")++;
    number("live pinned bytes") += (int64_t)size;
    return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void *data) {
    UNSAFE_IN_CAPTURE;
    auto block = state.pinned.extract((uint8_t *)data);
    if (!block)
        return fault("cuMemFreeHost of what is not pinned");
    number("live pinned bytes") -= (int64_t)block.mapped();
    free(data);
    return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t size, CUstream stream) {
    NEEDS_CONTEXT;
    return copy("bytes uploaded", to, (CUdeviceptr)from, size, stream);
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t size, CUstream stream) {
    NEEDS_CONTEXT;
    return copy("bytes downloaded", (CUdeviceptr)to, from, size, stream);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
    NEEDS_CONTEXT;
    return copy("bytes copied", to, from, size, stream);
}

/* ---- Streams and events ---- */

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
    NEEDS_CONTEXT;
    if (flags != CU_STREAM_NON_BLOCKING)
        return fault("a stream that would wait for the default one");
    state.streams.insert(*stream = new CUstream_st{current_device(), {}});
    state.all_streams.insert(*stream);
    return CUDA_SUCCESS;
}

/* The work that is queued on a destroyed stream still runs. */
CUresult cuStreamDestroy(CUstream stream) {
    NEEDS_CONTEXT;
    return state.streams.erase(stream) ? CUDA_SUCCESS : fault("cuStreamDestroy of no stream");
}

CUresult cuStreamSynchronize(CUstream handle) {
    UNSAFE_IN_CAPTURE;
    number("stream waits")++;
    CUstream stream = stream_to_add_to(handle);
    if (stream)
        stream->run_to(stream->end());
    return stream ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

CUresult cuEventCreate(CUevent *event, unsigned) {
    NEEDS_CONTEXT;
    state.events.insert(*event = new CUevent_st{current_device(), nullptr, 0});
    number("live events")++;
    return CUDA_SUCCESS;
}

#define NEEDS_EVENT                                                                                          \
    NEEDS_CONTEXT;                                                                                           \
    if (!state.events.count(event) || event->device != current_device())                                     \
    return fault(std::string(__func__) + " on no event of this device")

CUresult cuEventDestroy(CUevent event) {
    NEEDS_EVENT;
    state.events.erase(event);
    delete event;
    number("live events")--;
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream handle) {
    NEEDS_EVENT;
    if (!(event->stream = stream_to_add_to(handle)))
        return CUDA_ERROR_INVALID_HANDLE;
    event->count = event->stream->end();
    return CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) {
    NEEDS_EVENT;
    if (!event->stream)
        return fault("a wait for an event that was never recorded");
    return enqueue(stream, [other = event->stream, count = event->count] { other->run_to(count); });
}

CUresult cuEventQuery(CUevent event) {
    NEEDS_EVENT;
    if (spoils_capture())
        return fault("cuEventQuery spoils a capture");
    if (int64_t result = number("result of cuEventQuery"))
        return (CUresult)result;
    return event->stream && event->stream->done < event->count ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent event) {
    NEEDS_EVENT;
    if (spoils_capture())
        return fault("cuEventSynchronize spoils a capture");
    if (event->stream)
        event->stream->run_to(event->count);
    return CUDA_SUCCESS;
}

/* ---- Capturing a graph, always in the global mode, which is torch's ---- */

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode) {
    NEEDS_CONTEXT;
    state.captured.insert(find_stream(stream));
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
    NEEDS_CONTEXT;
    *graph = nullptr;
    return state.captured.erase(find_stream(stream)) ? CUDA_SUCCESS : fault("the end of no capture");
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) {
    NEEDS_CONTEXT;
    *status = state.captured.count(find_stream(stream)) ? CU_STREAM_CAPTURE_STATUS_ACTIVE
                                                        : CU_STREAM_CAPTURE_STATUS_NONE;
    return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
    std::swap(*mode, capture_mode);
    return CUDA_SUCCESS;
}
}
