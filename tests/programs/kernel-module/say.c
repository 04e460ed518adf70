// SPDX-License-Identifier: MIT OR Apache-2.0
/* For guests only. What is written to /sys/module/say/parameters/line, the kernel logs as a driver would. */
#include <linux/module.h>

static int say(const char *line, const struct kernel_param *parameter)
{
	pr_err("%s", line);
	return 0;
}

module_param_call(line, say, NULL, NULL, 0200);
MODULE_LICENSE("Dual MIT/GPL");
