// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * usage: workload idle|burn|call|headless [PID]
 * A process for tests to watch. With a PID, it is a child that gets that very
 * PID. The process that does the work prints "started" first. A headless
 * one lives on after its main thread has exited.
 */
#include <err.h>
#include <linux/sched.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

__attribute__((noinline)) void launch_kernel(void)
{
	usleep(20000);
}

static void *idle(void *unused)
{
	for (;;)
		pause();
	return NULL;
}

int main(int argc, char **argv)
{
	if (argc > 2) {
		pid_t wanted = atoi(argv[2]);
		struct clone_args arguments = { .exit_signal = SIGCHLD, .set_tid = (uintptr_t)&wanted, .set_tid_size = 1 };
		long child = syscall(SYS_clone3, &arguments, sizeof(arguments));

		if (child < 0)
			err(1, "cannot take PID %d", wanted);
		if (child > 0)
			return wait(NULL) < 0;
		prctl(PR_SET_PDEATHSIG, SIGKILL);
	}
	if (argc < 2 || puts("started") < 0 || fflush(stdout))
		return 2;
	if (!strcmp(argv[1], "headless")) {
		pthread_create(&(pthread_t){ 0 }, NULL, idle, NULL);
		/* Not pthread_exit, which needs libgcc_s. */
		syscall(SYS_exit, 0);
	}
	for (;;) {
		if (!strcmp(argv[1], "call"))
			launch_kernel();
		else if (!strcmp(argv[1], "idle"))
			pause();
	}
}
