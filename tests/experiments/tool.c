/* A program with gflags' spelling, which goes wrong in whichever way its flags say. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char *given[256];
static int count;

static void take(const char *word) {
    if (strncmp(word, "--flagfile=", 11) != 0) {
        given[count++] = strdup(word);
        return;
    }
    FILE *file = fopen(word + 11, "r");
    char line[4096];
    if (!file) exit(9);
    while (fgets(line, sizeof line, file)) {
        line[strcspn(line, "\r\n")] = 0;
        char *flag = line + strspn(line, " \xef\xbb\xbf");
        if (flag[0] == '-') take(flag);
    }
}

static int has(const char *word) {
    for (int at = count - 1; at >= 0; at--)
        if (strcmp(given[at], word) == 0) return at + 1;
    return 0;
}

static void leave_a_daemon(void) {
    int ready[2];
    char byte;
    if (pipe(ready)) exit(9);
    if (fork()) {
        close(ready[1]);
        if (read(ready[0], &byte, 1)) exit(9);
        return;
    }
    setsid();
    if (has("--stubborn")) signal(SIGTERM, SIG_IGN);
    FILE *pids = fopen("pids", "a");
    fprintf(pids, "%d\n%d\n", getpid(), getppid());
    fclose(pids);
    close(ready[1]);
    sleep(100);
    exit(0);
}

int main(int argc, char **argv) {
    for (int at = 1; at < argc; at++) take(argv[at]);
    printf("%d flags\n", count);
    fflush(stdout);
    if (has("--daemon")) leave_a_daemon();
    if (has("--needs_input") && !has("--input=a")) return fputs("usage\n", stderr), 64;
    if (has("--crash")) raise(SIGSEGV);
    if (has("--killed")) raise(SIGKILL);
    if (has("--hang")) sleep(100);
    if (has("--flood")) {
        static char block[1 << 16];
        memset(block, 'x', sizeof block);
        for (int at = 0; at < 1 << 10; at++) fwrite(block, 1, sizeof block, stderr);
        return fputs("\nthe end\n", stderr), 4;
    }
    int level = has("--level");
    if (level && (level == count || given[level][0] == '-')) return fputs("no level\n", stderr), 3;
    if (level && strcmp(given[level], "9") == 0) return fputs("too high\n", stderr), 3;
    if (has("--bad") || (has("--fast") && has("--threads=8"))) return fputs("it broke\n", stderr), 3;
    if (has("--unsafe") && !has("--guard")) return 5;
    return 0;
}
