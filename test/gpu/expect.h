// What the C tests share. Each test runs in a process of its own, since some must end it.
#pragma once

#include "doubles/double.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define EXPECT(condition) do { \
	if (!(condition)) { \
		printf("%s:%d: not so: %s\n", __FILE__, __LINE__, #condition); \
		exit(1); \
	} \
} while (0)
#define OK(call) EXPECT((call) == 0)

// RUN wants a test to return, or to end by a signal if that is not 0. It counts a failure in failed.
#define RUN(test, signal) (failed += !passes(#test, test, signal))

static bool passes(const char *name, void (*test)(void), int signal) {
	fflush(stdout);
	pid_t child = fork();
	if (child == 0) {
		setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
		if (signal) close(STDERR_FILENO);
		alarm(60);
		test();
		exit(0);
	}
	int status;
	bool passed = waitpid(child, &status, 0) == child && (signal ? WIFSIGNALED(status) && WTERMSIG(status) == signal : status == 0);
	printf("%s %s\n", passed ? "ok  " : "FAIL", name);
	return passed;
}
