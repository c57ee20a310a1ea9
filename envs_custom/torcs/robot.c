/* A TORCS robot that lets another process drive, in lock-step, over an inherited socket.
 * SPDX-License-Identifier: MIT. It runs inside TORCS, which is under the GPL, and is compatible with that.
 *
 * Debian ships no TORCS headers, so fields are read by their byte offsets in 1.3.7 on amd64.
 * Every message is an array of doubles; connection.py is the other end.
 *
 * A robot cannot restart a race. So TORCS stops for good just before it puts the cars on the grid, and each episode
 * is played by a fork of it.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <math.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define AT(type, base, offset) (*(type *)((char *)(base) + (offset)))
#define FLOAT(base, offset) AT(float, base, offset)
#define INT(base, offset) AT(int, base, offset)
#define POINTER(base, offset) AT(void *, base, offset)

enum { TRACK_PARAMETERS = 24, TRACK_SEGMENTS = 48, TRACK_LENGTH = 56, TRACK_WIDTH = 60, TRACK_LAST_SEGMENT = 144 };
enum {
    SEGMENT_KIND = 12, SEGMENT_LENGTH = 24, SEGMENT_WIDTH = 28, SEGMENT_RIGHT_RADIUS = 48, SEGMENT_LEFT_RADIUS = 52,
    SEGMENT_ARC = 56, SEGMENT_CENTRE = 60, SEGMENT_CORNERS = 72, SEGMENT_NEXT = 232, SEGMENT_PREVIOUS = 240
};
enum { START_LEFT = 72, START_RIGHT = 84, END_LEFT = 96, END_RIGHT = 108 };
enum { RIGHT_TURN = 1, LEFT_TURN = 2, STRAIGHT = 3 };
enum {
    CAR_DRIVER_TYPE = 140, CAR_STEER_LOCK = 200, CAR_POSITION = 328, CAR_YAW = 348, CAR_SPEED = 352, CAR_ON_TRACK = 544,
    CAR_TO_MIDDLE = 564, CAR_RANK = 748, CAR_FROM_LINE = 788, CAR_WHEEL_SPIN = 920, WHEEL_SIZE = 88, CAR_ENGINE = 1352,
    CAR_DAMAGE = 1496, CAR_STEER = 1536, CAR_THROTTLE = 1540, CAR_BRAKE = 1544, CAR_CLUTCH = 1548, CAR_GEAR = 1552
};
enum { RACE_CARS = 0, RACE_TIME = 40, RACE_CAR_LIST = 56 };
enum { RAYS = 19, RANGE = 200, MOST_CARS = 10, HUMAN = 1, EPISODE_OVER = 42 };

/* These are in TORCS's own libraries, under their C++ names. */
float track_heading(void *position) __asm__("_Z19RtTrackSideTgAngleLP10tTrkLocPos");
int set_number(void *, const char *, const char *, const char *, float) __asm__("_Z12GfParmSetNumPvPKcS1_S1_f");
int set_text(void *, const char *, const char *, const char *) __asm__("_Z12GfParmSetStrPvPKcS1_S1_");

typedef struct { double x, y; } Vector;

static int channel;
static struct { double behind_line, rows, pole_is_left, angles[RAYS]; } start;

static void tell(const double *values, size_t count) {
    size_t size = count * sizeof *values;
    if (send(channel, values, size, MSG_NOSIGNAL) != (ssize_t)size) _exit(0);
}

static void hear(void *message, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t count = recv(channel, (char *)message + done, size - done, 0);
        if (count > 0) done += count;
        else if (count == 0 || errno != EINTR) _exit(0);
    }
}

/* The other end waits on that core. See same_core.py. */
static void move_to(int core) {
    static int last = -1;
    if (core == last || core < 0 || core >= CPU_SETSIZE) return;
    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET(last = core, &only);
    sched_setaffinity(0, sizeof only, &only);
}

static Vector point(void *base, int offset) { return (Vector){FLOAT(base, offset), FLOAT(base, offset + 4)}; }
static Vector minus(Vector a, Vector b) { return (Vector){a.x - b.x, a.y - b.y}; }
static double cross(Vector a, Vector b) { return a.x * b.y - a.y * b.x; }

/* How far a ray goes before it crosses the line through two corners, from the line's left to its right. */
static double to_line(Vector origin, Vector ray, void *segment, int from, int to) {
    Vector corner = point(segment, from), line = minus(point(segment, to), corner);
    double closing = cross(ray, line);
    return closing > 0 ? cross(line, minus(origin, corner)) / closing : INFINITY;
}

/* To a turn's inner edge from outside its circle, or to its outer edge from inside. */
static double to_circle(Vector origin, Vector ray, Vector centre, double radius, int is_inner) {
    Vector to_centre = minus(centre, origin);
    double along = to_centre.x * ray.x + to_centre.y * ray.y, aside = cross(ray, to_centre);
    double square = radius * radius - aside * aside;
    if (is_inner) return square > 0 && along > 0 ? along - sqrt(square) : INFINITY;
    return along + sqrt(fmax(square, 0));
}

static double to_edge(Vector origin, Vector ray, void *segment, double entered) {
    if (INT(segment, SEGMENT_KIND) == STRAIGHT) {
        double right = to_line(origin, ray, segment, START_RIGHT, END_RIGHT);
        return fmin(right, to_line(origin, ray, segment, END_LEFT, START_LEFT));
    }
    Vector centre = point(segment, SEGMENT_CENTRE);
    double right = FLOAT(segment, SEGMENT_RIGHT_RADIUS), left = FLOAT(segment, SEGMENT_LEFT_RADIUS);
    double inner = to_circle(origin, ray, centre, fmin(left, right), 1);
    double outer = to_circle(origin, ray, centre, fmax(left, right), 0);
    return inner > entered - 0.01 ? fmin(inner, outer) : outer; /* the circle goes on where this turn does not */
}

/* The ray is followed from segment to segment, so a road that passes over another never hides it. */
static double find_range(Vector origin, double heading, void *segment) {
    Vector ray = {cos(heading), sin(heading)};
    double entered = 0;
    for (int direction = 0; entered < RANGE;) {
        double edge = to_edge(origin, ray, segment, entered);
        double ahead = direction >= 0 ? to_line(origin, ray, segment, END_RIGHT, END_LEFT) : INFINITY;
        double behind = direction <= 0 ? to_line(origin, ray, segment, START_LEFT, START_RIGHT) : INFINITY;
        if (edge <= fmin(ahead, behind)) return fmin(fmax(edge, entered), RANGE);
        direction = ahead < behind ? 1 : -1;
        entered = fmax(entered, fmin(ahead, behind));
        segment = POINTER(segment, direction > 0 ? SEGMENT_NEXT : SEGMENT_PREVIOUS);
    }
    return RANGE;
}

static void drive(int index, void *car, void *race) {
    double time = AT(double, race, RACE_TIME);
    if (time < 0) return;
    INT(car, CAR_DRIVER_TYPE) = HUMAN; /* TORCS takes a slow robot off the track, but not a slow human */

    void *segment = POINTER(car, CAR_ON_TRACK);
    double yaw = FLOAT(car, CAR_YAW), offset = 2 * FLOAT(car, CAR_TO_MIDDLE) / FLOAT(segment, SEGMENT_WIDTH);
    double report[34 + 4 * MOST_CARS], *next = report;
    *next++ = remainder(track_heading((char *)car + CAR_ON_TRACK) - yaw, 2 * M_PI);
    for (int ray = 0; ray < RAYS; ray++)
        *next++ = fabs(offset) <= 1 ? find_range(point(car, CAR_POSITION), yaw - start.angles[ray], segment) : -1;
    *next++ = offset;
    for (int axis = 0; axis < 3; axis++) *next++ = 3.6 * FLOAT(car, CAR_SPEED + 4 * axis);
    for (int wheel = 0; wheel < 4; wheel++) *next++ = FLOAT(car, CAR_WHEEL_SPIN + WHEEL_SIZE * wheel);
    *next++ = 10 * FLOAT(car, CAR_ENGINE);
    *next++ = time;
    *next++ = FLOAT(car, CAR_FROM_LINE);
    *next++ = INT(car, CAR_DAMAGE);
    *next++ = INT(car, CAR_RANK);
    *next++ = FLOAT(car, CAR_STEER_LOCK);
    for (int rank = -1; rank < INT(race, RACE_CARS) && rank < MOST_CARS; rank++) {
        void *each = rank < 0 ? car : ((void **)POINTER(race, RACE_CAR_LIST))[rank];
        if (rank >= 0 && each == car) continue;
        for (int axis = 0; axis < 3; axis++) *next++ = FLOAT(each, CAR_POSITION + 4 * axis);
        *next++ = FLOAT(each, CAR_YAW);
    }
    tell(report, next - report);

    struct { double steer, throttle, brake, gear, core; } command;
    hear(&command, sizeof command);
    if (command.gear < -1) _exit(EPISODE_OVER);
    move_to(command.core);
    FLOAT(car, CAR_STEER) = command.steer;
    FLOAT(car, CAR_THROTTLE) = command.throttle;
    FLOAT(car, CAR_BRAKE) = command.brake;
    FLOAT(car, CAR_CLUTCH) = 0;
    INT(car, CAR_GEAR) = command.gear;
}

/* No pointer of the track's is followed until the other end has checked the header. */
static void describe(void *track) {
    double header[] = {INT(track, TRACK_SEGMENTS), FLOAT(track, TRACK_LENGTH), FLOAT(track, TRACK_WIDTH)}, consent;
    tell(header, 3);
    hear(&consent, sizeof consent);
    void *segment = POINTER(track, TRACK_LAST_SEGMENT);
    for (int count = 0; count < header[0]; count++) {
        segment = POINTER(segment, SEGMENT_NEXT);
        int kind = INT(segment, SEGMENT_KIND);
        double turn = kind == STRAIGHT ? 0 : (kind == LEFT_TURN ? 1 : -1) * FLOAT(segment, SEGMENT_ARC);
        double row[16] = {FLOAT(segment, SEGMENT_LENGTH), turn};
        for (int axis = 0; axis < 2; axis++) row[2 + axis] = FLOAT(segment, SEGMENT_CENTRE + 4 * axis);
        for (int value = 0; value < 12; value++) row[4 + value] = FLOAT(segment, SEGMENT_CORNERS + 4 * value);
        tell(row, 16);
    }
}

/* Returns only in the child. The parent ends when a child crashes, and ends the child when the other end is gone. */
static void fork_episodes(void) {
    for (;;) {
        hear(&start, sizeof start);
        int lifeline[2], status = 0;
        pid_t parent = getpid(), child = pipe(lifeline) ? -1 : fork();
        if (child < 0) _exit(1);
        if (child == 0) {
            prctl(PR_SET_PDEATHSIG, SIGKILL);
            if (getppid() != parent) _exit(0);
            return;
        }
        close(lifeline[1]);
        struct pollfd watched[] = {{channel, POLLRDHUP, 0}, {lifeline[0], POLLIN, 0}};
        while (poll(watched, 2, -1) < 0 && errno == EINTR) {}
        if (watched[0].revents) kill(child, SIGKILL);
        while (waitpid(child, &status, 0) < 0 && errno == EINTR) {}
        close(lifeline[0]);
        if (!WIFEXITED(status) || WEXITSTATUS(status) != EPISODE_OVER) _exit(1);
    }
}

static void new_track(int index, void *track, void *car_file, void **setup, void *race) {
    *setup = NULL;
    channel = atoi(getenv("RLATHLON_SOCKET"));
    describe(track);
    fork_episodes();
    /* A track's own grid overrides the race's, so this is the one to change. */
    void *parameters = POINTER(track, TRACK_PARAMETERS);
    const char *grid = "Starting Grid";
    set_number(parameters, grid, "distance to start", NULL, start.behind_line);
    set_number(parameters, grid, "rows", NULL, start.rows);
    set_number(parameters, grid, "distance between columns", NULL, 20);
    set_number(parameters, grid, "offset within a column", NULL, 10);
    set_text(parameters, grid, "pole position side", start.pole_is_left ? "left" : "right");
}

static int do_nothing(void) { return 0; }

static int fill_callbacks(int index, void *table) {
    void *callbacks[] = {new_track, do_nothing, do_nothing, drive, do_nothing, do_nothing};
    memcpy(table, callbacks, sizeof callbacks);
    INT(table, sizeof callbacks) = index;
    return 0;
}

/* TORCS calls the function that is named like the library, with ten records of 40 bytes. */
int rlathlon(void *records) {
    memset(records, 0, 400);
    POINTER(records, 0) = strdup("rlathlon");
    POINTER(records, 8) = strdup("rlathlon");
    POINTER(records, 16) = fill_callbacks;
    return 0;
}
