/* Locks that survive a fork, and waits that can be interrupted. */
#ifndef VT_BASE_SYNC_H
#define VT_BASE_SYNC_H

#include <pthread.h>
#include <stdatomic.h>

#include "base/error.h"

/* Differs between a process and any child that it forks after the first call. */
unsigned vt_fork_generation(void);

/* One process-wide mutex for a few instructions' work. A fork never catches it held. */
void vt_global_lock(void);
void vt_global_unlock(void);

/* Waits on `condition` for some milliseconds at most. */
void vt_wait_briefly(pthread_cond_t *condition, pthread_mutex_t *mutex);

/* Starts a thread that receives no signals. False if the system has none to give. */
bool vt_thread_start(pthread_t *thread, void *(*run)(void *), void *argument);

/* A lock held for a whole call. In a forked child it is free, whoever held it in the parent. */
typedef struct VtCallLock {
    pthread_mutex_t mutex;
    pthread_cond_t released;
    atomic_uint generation;
    pthread_t holder;
    bool held;
    bool was_held_at_fork; /* a fork caught a holder at work, so what the lock guards is half changed; the
                  next one clears it */
} VtCallLock;

void vt_call_lock_init(VtCallLock *lock);
/* Fails when interrupted, and when this thread holds it already. */
VtStatus vt_call_lock(VtCallLock *lock, const VtInterrupt *interrupt, VtError *error);
void vt_call_unlock(VtCallLock *lock);

#endif
