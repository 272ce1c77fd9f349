/* Whether brief jobs are quicker on the pool or on one thread. That depends on how far apart the cores are,
 * which changes as the system moves threads about, and on which core next reads a job's result. So it is
 * found by trial: now and then a stretch of jobs is timed each way, with all that happens between them. */
#ifndef BW_CORE_SHARING_H
#define BW_CORE_SHARING_H

/* One, or all of them. Ask once before each brief job. `cost` is about its count of vector instructions. */
int bw_threads_for_brief_job(double cost);

#endif
