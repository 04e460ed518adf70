// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * A process that holds descriptors for tests. It answers each line with a number.
 *
 * hold PATH   takes a descriptor of that node, which needs no driver behind it
 * close FD
 * fill COUNT  takes that many of /dev/null
 * name NAME
 * stir        from now on uses a little CPU time all the time, as a server does
 */
#define _GNU_SOURCE
#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

static void *stir(void *unused)
{
	for (;;)
		usleep(200000);
	return NULL;
}

static int obey(const char *verb, const char *argument)
{
	int result = 0;

	if (!strcmp(verb, "hold"))
		return open(argument, O_PATH);
	if (!strcmp(verb, "close"))
		return close(atoi(argument));
	if (!strcmp(verb, "name"))
		return prctl(PR_SET_NAME, argument);
	if (!strcmp(verb, "stir"))
		return -pthread_create(&(pthread_t){ 0 }, NULL, stir, NULL);
	if (strcmp(verb, "fill"))
		return -1;
	for (int left = atoi(argument); left > 0 && result >= 0; left--)
		result = open("/dev/null", O_RDONLY);
	return result;
}

int main(void)
{
	char line[512];
	struct rlimit limit;

	getrlimit(RLIMIT_NOFILE, &limit);
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
	while (fgets(line, sizeof(line), stdin)) {
		const char *verb = strtok(line, " \n");
		int result = obey(verb, strtok(NULL, "\n"));

		if (result < 0)
			err(1, "%s", verb);
		printf("%d\n", result);
		fflush(stdout);
	}
	return 0;
}
