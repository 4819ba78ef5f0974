#include "base/sync.h"

#include <signal.h>
#include <time.h>

static pthread_mutex_t global_mutex = PTHREAD_MUTEX_INITIALIZER;
static atomic_uint generation;

static void before_fork(void) { pthread_mutex_lock(&global_mutex); }

static void after_fork_in_child(void) {
    generation++;
    vt_global_unlock();
}

static void watch_forks(void) { pthread_atfork(before_fork, vt_global_unlock, after_fork_in_child); }

unsigned vt_fork_generation(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    return generation;
}

void vt_global_lock(void) {
    vt_fork_generation();
    pthread_mutex_lock(&global_mutex);
}

void vt_global_unlock(void) { pthread_mutex_unlock(&global_mutex); }

void vt_wait_briefly(pthread_cond_t *condition, pthread_mutex_t *mutex) {
    enum { WAIT_NS = 20000000, NS_PER_SECOND = 1000000000 };
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_nsec += WAIT_NS;
    deadline.tv_sec += deadline.tv_nsec / NS_PER_SECOND;
    deadline.tv_nsec %= NS_PER_SECOND;
    pthread_cond_timedwait(condition, mutex, &deadline);
}

bool vt_thread_start(pthread_t *thread, void *(*run)(void *), void *argument) {
    sigset_t blocked, before;
    sigfillset(&blocked);
    /* Faults still reach the process's crash handlers. */
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    bool started = pthread_create(thread, NULL, run, argument) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return started;
}

void vt_call_lock_init(VtCallLock *lock) {
    lock->mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    lock->released = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    lock->held = false;
    lock->generation = vt_fork_generation();
}

VtStatus vt_call_lock(VtCallLock *lock, const VtInterrupt *interrupt, VtError *error) {
    if (lock->generation != vt_fork_generation()) {
        vt_global_lock();
        if (lock->generation != vt_fork_generation()) {
            lock->was_held_at_fork |= lock->held;
            vt_call_lock_init(lock);
        }
        vt_global_unlock();
    }
    VtStatus status = VT_OK;
    pthread_mutex_lock(&lock->mutex);
    if (lock->held && pthread_equal(lock->holder, pthread_self()))
        status = vt_fail(error, VT_ERROR_ARGUMENT, "the decoder was called from within one of its own calls");
    while (status == VT_OK && lock->held) {
        vt_wait_briefly(&lock->released, &lock->mutex);
        pthread_mutex_unlock(&lock->mutex);
        status = vt_poll(interrupt, error);
        pthread_mutex_lock(&lock->mutex);
    }
    if (status == VT_OK) {
        lock->held = true;
        lock->holder = pthread_self();
    }
    pthread_mutex_unlock(&lock->mutex);
    return status;
}

void vt_call_unlock(VtCallLock *lock) {
    pthread_mutex_lock(&lock->mutex);
    lock->held = false;
    pthread_cond_signal(&lock->released);
    pthread_mutex_unlock(&lock->mutex);
}
