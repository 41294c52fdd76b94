/* The programs that are timed. Each is this file after a #define of its name. */
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#if defined(SUM)
int main(void) {
    long a, b;
    return scanf("%ld %ld", &a, &b) != 2 || printf("%ld\n", a + b) < 0;
}

#elif defined(COPY)
int main(void) {
    static char block[1 << 16];
    for (long count; (count = read(0, block, sizeof block)) > 0;)
        if (write(1, block, count) != count) return 1;
}

#elif defined(SPIN)
int main(void) {
    while (clock() < 5 * CLOCKS_PER_SEC)
        for (volatile int step = 0; step < 10000000; step++) {}
}

#elif defined(ASK)
/* An interactor in the Kattis convention. */
int main(void) {
    for (long question = 100000, reply; question > 0; question--) {
        printf("%ld\n", question);
        fflush(stdout);
        if (scanf("%ld", &reply) != 1 || reply != question + 1) return 43;
    }
    puts("0");
    return 42;
}

#elif defined(REPLY)
int main(void) {
    for (long question; scanf("%ld", &question) == 1 && question; fflush(stdout)) printf("%ld\n", question + 1);
}
#endif
