#include "core/sharing.h"

#include "core/clock.h"

/* A round of jobs is a rest, then a trial. These count from the start of the trial. */
enum {
    TIMED_JOBS = 64,
    SETTLING_JOBS = 32, /* for workers to wake, and for data to move between caches */
    OTHER_WAY_BEGINS = TIMED_JOBS,
    OTHER_WAY_IS_SETTLED = OTHER_WAY_BEGINS + SETTLING_JOBS,
    TRIAL_ENDS = OTHER_WAY_IS_SETTLED + TIMED_JOBS,
};

/* Rests grow while trials agree, so a choice that noise made is soon undone, and a sound one costs little. */
enum { SHORTEST_REST = 128, MOST_DOUBLINGS = 6 };

/* Where brief jobs are a small part of the time, a small lead is only noise. */
#define LEAD_NEEDED_ALONE 1.1

typedef struct {
    bool prefers_alone;
    int job, doublings;
    int64_t timed_since;
    double timed_cost, usual_pace;
} habit;

static void start_timing(habit *self) {
    self->timed_since = bw_now_nanoseconds();
    self->timed_cost = 0;
}

static double time_per_cost(const habit *self) {
    return (double)(bw_now_nanoseconds() - self->timed_since) / self->timed_cost;
}

static void end_trial(habit *self) {
    const double other_pace = time_per_cost(self);
    const double alone = self->prefers_alone ? self->usual_pace : other_pace;
    const double shared = self->prefers_alone ? other_pace : self->usual_pace;
    const bool prefers_alone = alone * LEAD_NEEDED_ALONE < shared;
    if (prefers_alone != self->prefers_alone)
        self->doublings = 0;
    else if (self->doublings < MOST_DOUBLINGS)
        self->doublings++;
    self->prefers_alone = prefers_alone;
    self->job = 0;
}

bool bw_should_share_brief_job(double cost) {
    static _Thread_local habit self;
    const int step = self.job++ - (SHORTEST_REST << self.doublings);
    if (step == 0 || step == OTHER_WAY_IS_SETTLED) start_timing(&self);
    if (step == OTHER_WAY_BEGINS) self.usual_pace = time_per_cost(&self);
    if (step == TRIAL_ENDS) end_trial(&self);
    self.timed_cost += cost;
    const bool tries_other_way = step >= OTHER_WAY_BEGINS && step < TRIAL_ENDS;
    return tries_other_way ? self.prefers_alone : !self.prefers_alone;
}
