/* Operators that pick out a varying number of elements. They are all branches, so they are built for the
 * baseline processor alone. */
#include "native.h"

/* Of equal scores, the earlier box wins. */
static bool outranks(const float *scores, int64_t a, int64_t b) {
    return scores[a] > scores[b] || (scores[a] == scores[b] && a < b);
}

static void sift_down(const float *scores, int64_t *heap, int64_t size, int64_t at) {
    int64_t box = heap[at];
    for (int64_t child; (child = 2 * at + 1) < size; at = child) {
        if (child + 1 < size && outranks(scores, heap[child + 1], heap[child])) child++;
        if (!outranks(scores, heap[child], box)) break;
        heap[at] = heap[child];
    }
    heap[at] = box;
}

/* The shared area over the joint one. For boxes without area that is NaN, which exceeds no limit. */
static float overlap_of(const float *lows, const float *highs, int64_t a, int64_t b) {
    float shared = 1, area_a = 1, area_b = 1;
    for (int axis = 0; axis < 2; axis++) {
        float low_a = lows[2 * a + axis], low_b = lows[2 * b + axis];
        float high_a = highs[2 * a + axis], high_b = highs[2 * b + axis];
        float side = (high_a < high_b ? high_a : high_b) - (low_a > low_b ? low_a : low_b);
        shared *= side > 0 ? side : 0;
        area_a *= high_a - low_a;
        area_b *= high_b - low_b;
    }
    return shared / (area_a + area_b - shared);
}

int64_t gc_suppress(const gc_suppression *job) {
    int64_t found = 0, *heap = job->ranking;
    for (int64_t line = 0; line < job->images * job->classes; line++) {
        int64_t image = line / job->classes, first = found, size = 0;
        const float *scores = job->scores + line * job->boxes;
        const float *lows = job->lows + image * job->boxes * 2, *highs = job->highs + image * job->boxes * 2;
        for (int64_t box = 0; box < job->boxes; box++)
            if (scores[box] > job->threshold) heap[size++] = box;
        for (int64_t at = size / 2 - 1; at >= 0; at--) sift_down(scores, heap, size, at);

        while (size > 0 && found - first < job->most) {
            int64_t box = heap[0], kept = first;
            heap[0] = heap[--size];
            sift_down(scores, heap, size, 0);
            while (kept < found && !(overlap_of(lows, highs, job->chosen[3 * kept + 2], box) > job->overlap))
                kept++;
            if (kept < found) continue;
            int64_t *row = job->chosen + 3 * found++;
            row[0] = image;
            row[1] = line % job->classes;
            row[2] = box;
        }
    }
    return found;
}

void gc_find(const bool *flags, const int64_t *dims, int64_t rank, int64_t count, int64_t *coordinates) {
    int64_t length = dims[rank - 1], *columns = coordinates + (rank - 1) * count;
    for (int64_t line = 0, found = 0; found < count; line++, flags += length) {
        int64_t first = found;
        for (int64_t at = 0; at < length && found < count; at++) { /* no branch on a flag, which is hard to predict */
            columns[found] = at;
            found += flags[at];
        }
        for (int64_t axis = rank - 2, rest = line; axis >= 0 && found > first; rest /= dims[axis--]) {
            int64_t position = rest % dims[axis];
            for (int64_t i = first; i < found; i++) coordinates[axis * count + i] = position;
        }
    }
}

int64_t gc_group(const gc_grouping *job) {
    int64_t groups = 0, last_slot = ((int64_t)1 << job->table_bits) - 1;
    for (int64_t at = 0; at < job->count; at++) {
        uint64_t key = job->keys[at];
        int64_t slot = (key ^ key >> 32) * 0x9E3779B97F4A7C15u >> (64 - job->table_bits);
        while (job->table[slot] && job->keys[job->firsts[job->table[slot] - 1]] != key) slot = (slot + 1) & last_slot;
        if (!job->table[slot]) {
            job->firsts[groups] = at;
            job->table[slot] = ++groups;
        }
        job->groups[at] = job->table[slot] - 1;
    }
    return groups;
}
