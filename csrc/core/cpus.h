/* How much of the machine this process may use. */
#ifndef BW_CORE_CPUS_H
#define BW_CORE_CPUS_H

/* The CPUs that it may run on, or fewer if its container has a quota. */
long bw_usable_cpus(void);

/* The least quota of its control groups, in CPUs and rounded up, or LONG_MAX. `root` precedes each path. */
long bw_cpu_quota(const char *root);

#endif
