// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * usage: consumer OBJECT PIN_DIR
 * Loads the object with libbpf and prints "loaded". Then, for each input line
 * "PROGRAM [A [B]]", runs that program in the kernel and prints its reply.
 */
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <err.h>
#include <stdio.h>
#include <unistd.h>

#include "exchange.h"

static void run(struct bpf_object *object, struct bpf_program *program, struct exchange *exchange)
{
	int globals = bpf_object__find_map_fd_by_name(object, ".bss"), zero = 0;
	LIBBPF_OPTS(bpf_test_run_opts, options);

	if (bpf_map_update_elem(globals, &zero, exchange, 0) || bpf_prog_test_run_opts(bpf_program__fd(program), &options) ||
	    bpf_map_lookup_elem(globals, &zero, exchange))
		err(1, "cannot run %s", bpf_program__name(program));
	for (__u64 i = 0; i < exchange->count; i++)
		printf(i ? " %llu" : "%llu", exchange->out[i]);
}

static void iterate(struct bpf_object *object, struct bpf_program *program)
{
	union bpf_iter_link_info target = { .map.map_fd = bpf_object__find_map_fd_by_name(object, "gpu_device") };
	LIBBPF_OPTS(bpf_iter_attach_opts, options, .link_info = &target, .link_info_len = sizeof(target));
	struct bpf_link *link = bpf_program__attach_iter(program, &options);
	int fd = link ? bpf_iter_create(bpf_link__fd(link)) : -1;
	char text[1024];
	ssize_t length = read(fd, text, sizeof(text));

	if (length < 0)
		err(1, "cannot iterate");
	fwrite(text, 1, length, stdout);
	close(fd);
	bpf_link__destroy(link);
}

int main(int argc, char **argv)
{
	if (argc != 3)
		errx(2, "usage: consumer OBJECT PIN_DIR");
	LIBBPF_OPTS(bpf_object_open_opts, options, .pin_root_path = argv[2]);
	struct bpf_object *object = bpf_object__open_file(argv[1], &options);
	char line[128], name[64];

	if (!object || bpf_object__load(object))
		err(1, "cannot load %s", argv[1]);
	setvbuf(stdout, NULL, _IOLBF, 0);
	puts("loaded");
	while (fgets(line, sizeof(line), stdin)) {
		struct exchange exchange = {};
		struct bpf_program *program = NULL;

		if (sscanf(line, "%63s %llu %llu", name, &exchange.in[0], &exchange.in[1]) > 0)
			program = bpf_object__find_program_by_name(object, name);
		if (!program)
			errx(2, "no such program: %s", line);
		if (bpf_program__type(program) == BPF_PROG_TYPE_TRACING)
			iterate(object, program);
		else
			run(object, program, &exchange);
		puts("");
	}
	return 0;
}
