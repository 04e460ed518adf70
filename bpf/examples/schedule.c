// SPDX-License-Identifier: MIT OR Apache-2.0
/* Makes gpu_first.bpf.o the scheduler of the whole machine, until interrupted. */
#include <bpf/libbpf.h>
#include <err.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	LIBBPF_OPTS(bpf_object_open_opts, options, .pin_root_path = argc > 2 ? argv[2] : NULL);
	struct bpf_program *init;
	struct bpf_object *object;
	struct bpf_link *link;
	sigset_t endings;
	int ending;

	if (argc < 2 || argc > 3)
		errx(2, "usage: schedule gpu_first.bpf.o [PIN_DIR]");
	if (access("/sys/kernel/sched_ext", F_OK))
		errx(1, "this kernel has no sched_ext; use one that was built with CONFIG_SCHED_CLASS_EXT");
	object = bpf_object__open_file(argv[1], &options);
	if (!object)
		err(1, "cannot open %s", argv[1]);
	init = bpf_object__find_program_by_name(object, "init");
	if (!init)
		errx(1, "%s is no scheduler; use gpu_first.bpf.o", argv[1]);
	/* Before 1.2, libbpf has no section name that says this, and no link that ends with its process. */
	bpf_program__set_flags(init, BPF_F_SLEEPABLE);
	sigfillset(&endings);
	sigdelset(&endings, SIGWINCH);
	sigdelset(&endings, SIGCONT);
	sigprocmask(SIG_BLOCK, &endings, NULL);

	if (bpf_object__load(object))
		err(1, "cannot load %s (it needs root and a bpffs)", argv[1]);
	link = bpf_map__attach_struct_ops(bpf_object__find_map_by_name(object, "gpu_first"));
	if (!link)
		err(1, "cannot start the scheduler (is another one running?)");
	puts("scheduling");
	fflush(stdout);
	sigwait(&endings, &ending);
	return bpf_link__destroy(link) != 0;
}
