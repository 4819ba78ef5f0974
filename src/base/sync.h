/* Locks that survive a fork, and waits that can be interrupted. */
#ifndef VT_BASE_SYNC_H
#define VT_BASE_SYNC_H

#include <pthread.h>
#include <stdatomic.h>

#include "base/error.h"

/* Returns a number that differs between a process and any child that it forks after the first call. */
unsigned vt_fork_generation(void);

/* This is one mutex for the whole process, meant for a few instructions' work. It is never held during a
 * fork. */
void vt_global_lock(void);
void vt_global_unlock(void);

/* Waits on `condition`, but for a few milliseconds at most, so that the caller can poll for an interrupt. */
void vt_wait_briefly(pthread_cond_t *condition, pthread_mutex_t *mutex);

/* Starts a thread that receives no signals. Returns false if the system cannot create one. */
bool vt_thread_start(pthread_t *thread, void *(*run)(void *), void *argument);

/* A lock that is held for a whole call. In a forked child it is free, even if a thread of the parent held
 * it. */
typedef struct VtCallLock {
    pthread_mutex_t mutex;
    pthread_cond_t released;
    atomic_uint generation;
    pthread_t holder;
    bool held;
    /* A thread held the lock during a fork, so what it guards may be half changed. The next holder repairs
     * that and clears this flag. */
    bool was_held_at_fork;
} VtCallLock;

void vt_call_lock_init(VtCallLock *lock);
/* Fails if it is interrupted, or if this thread holds the lock already. */
VtStatus vt_call_lock(VtCallLock *lock, const VtInterrupt *interrupt, VtError *error);
void vt_call_unlock(VtCallLock *lock);

#endif
