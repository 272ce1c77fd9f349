#include "core/sharing.h"

#include <math.h>
#include <stdbool.h>

#include "core/clock.h"
#include "core/threads.h"

/* A round of jobs is a rest, then a trial. These count from the start of the trial. */
enum {
    LAP_JOBS = 32,
    TIMED_JOBS = 3 * LAP_JOBS, /* the best lap counts, so that a pause between calls does not */
    SETTLING_JOBS = 32,        /* for workers to wake, and for data to move between caches */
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
    int64_t lap_began;
    double lap_cost;
    double usual_pace, other_pace; /* time for a unit of cost */
} habit;

/* `timed` counts the jobs since the timing of this way began. */
static void time_laps(habit *self, int timed, double *best_pace) {
    if (timed < 0 || timed > TIMED_JOBS || timed % LAP_JOBS != 0) return;
    const int64_t now = bw_now_nanoseconds();
    *best_pace = timed == 0 ? INFINITY : fmin(*best_pace, (double)(now - self->lap_began) / self->lap_cost);
    self->lap_began = now;
    self->lap_cost = 0;
}

static void end_trial(habit *self) {
    const double alone = self->prefers_alone ? self->usual_pace : self->other_pace;
    const double shared = self->prefers_alone ? self->other_pace : self->usual_pace;
    const bool prefers_alone = alone * LEAD_NEEDED_ALONE < shared;
    if (prefers_alone != self->prefers_alone)
        self->doublings = 0;
    else if (self->doublings < MOST_DOUBLINGS)
        self->doublings++;
    self->prefers_alone = prefers_alone;
    self->job = 0;
}

static bool should_share(double cost) {
    static _Thread_local habit self;
    const int step = self.job++ - (SHORTEST_REST << self.doublings);
    time_laps(&self, step, &self.usual_pace);
    time_laps(&self, step - OTHER_WAY_IS_SETTLED, &self.other_pace);
    if (step == TRIAL_ENDS) end_trial(&self);
    self.lap_cost += cost;
    const bool tries_other_way = step >= OTHER_WAY_BEGINS && step < TRIAL_ENDS;
    return tries_other_way ? self.prefers_alone : !self.prefers_alone;
}

int bw_threads_for_brief_job(double cost) {
    const int threads = bw_thread_count();
    return threads > 1 && should_share(cost) ? threads : 1;
}
