// SPDX-License-Identifier: MIT OR Apache-2.0
/* Reads the scenario. */
#define _GNU_SOURCE
#include "scenario.h"
#include "history.h"
#include "phases.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define MIB (1ULL << 20)

struct scenario scenario;
static struct shared unshared;
struct shared *shared = &unshared;
static char directory[PATH_MAX / 2], scenario_path[PATH_MAX];

struct field {
	const char *name;
	size_t offset, size;
};

#define F(name) { #name, offsetof(struct OWNER, name), sizeof(((struct OWNER *)0)->name) }
#define OWNER driver
static const struct field driver_fields[] = {
	F(gpus), F(window_ms), F(sample_ms), F(one_lock), F(samples_ahead_ms), F(seed), F(pcie_ms), F(v3_bytes),
	F(growth), F(resets), F(nodes), F(newer_samples), F(old_events), F(leaked_fds), F(spent), F(version),
	F(build), F(old_fabric), {}
};
#undef OWNER
#define OWNER process
static const struct field process_fields[] = {
	F(gpu), F(pid), F(memory), F(instance), F(lists), F(sm), F(mem), F(enc), F(dec), F(until_us), F(phases), {}
};
#undef OWNER
#define OWNER gpu
static const struct field gpu_fields[] = {
	F(index), F(sm), F(mem), F(total), F(used), F(reserved), F(temp), F(power), F(power_limit), F(energy),
	F(sm_clock), F(mem_clock), F(throttle), F(pcie_tx), F(pcie_rx), F(enc), F(dec), F(ecc_corrected),
	F(ecc_uncorrected), F(fan), F(compute_mode), F(minor), F(numa), F(nvlink_tx), F(nvlink_rx),
	F(nvlink_since_ms), F(nvlink5), F(mig), F(mig_layout), F(energy_since_ms), F(max_sm_clock), F(max_mem_clock),
	F(width), F(max_width), F(action), F(remap_pending), F(remap_failed), F(replays), F(link_errors), F(retired),
	F(fabric_state), F(fabric_status), F(fabric_mask), F(gpm), F(sm_active), F(tensor), F(occupancy), F(dram),
	F(gpm_tx_mib), F(gpm_rx_mib), F(sm_active_5), F(sm_active_6), F(name), F(uuid), F(pci_address),
	F(nvlinks), F(two_instances), F(nvlinks_down), F(nvlinks_asleep), F(fabric_summary), F(sram_exceeded),
	F(channel_repair), F(tpc_repair), F(unrepairable), {}
};
#undef OWNER
#define OWNER sample
static const struct field sample_fields[] = { F(gpu), F(pid), F(sm), F(age_ms), F(ahead_ms), {} };
#undef OWNER
#define OWNER fault
static const struct field fault_fields[] = {
	F(gpu), F(code), F(delay_ms), F(delay_us), F(longest_us), F(stall), F(hang), F(garbage), F(silent), F(call), {}
};
#undef OWNER
#define OWNER xid
static const struct field xid_fields[] = { F(gpu), F(code), F(count), F(event), {} };
#undef OWNER
#define OWNER instance
static const struct field instance_fields[] = { F(gpu), F(slot), F(id), F(total), F(used), F(reserved), F(profile), {} };

/* A mistyped scenario must not pass for a healthy driver. */
static void require(int condition, const char *line)
{
	if (!condition) {
		fprintf(stderr, "NVML simulator: bad scenario at: %.80s\n", line);
		abort();
	}
}

static void assign(void *record, const struct field *fields, const char *line)
{
	for (const char *at = strchr(line, ' '); at; at = strchr(at + 1, ' ')) {
		size_t length = strcspn(at + 1, "= ");
		const char *value = at + 2 + length;
		const struct field *field = fields;
		char *to;

		if (!length)
			continue;
		while (field->name && (strlen(field->name) != length || strncmp(field->name, at + 1, length)))
			field++;
		require(field->name && value[-1] == '=', line);
		to = (char *)record + field->offset;
		if (field->size == sizeof(uint64_t)) {
			*(uint64_t *)to = strtoull(value, NULL, 0);
			continue;
		}
		memset(to, 0, field->size);
		for (size_t i = 0; i + 1 < field->size && *value && *value != ' '; i++) {
			to[i] = *value == '%' ? strtoul((char[]){ value[1], value[2], 0 }, NULL, 16) : *value;
			value += *value == '%' ? 3 : 1;
		}
	}
}

/* Every value differs from every other, so that a mix-up shows. */
static void set_defaults(void)
{
	memset(&scenario, 0, offsetof(struct scenario, samples));
	scenario.driver = (struct driver){
		.gpus = 1, .window_ms = 167, .pcie_ms = 20, .v3_bytes = 24, .version = "570.86.15", .build = "A"
	};
	for (unsigned i = 0; i < MAX_GPUS; i++) {
		scenario.gpus[i] = (struct gpu){
			.sm = 40 + i, .mem = 20 + i, .total = (81559 + i) * MIB, .used = (10240 + i) * MIB,
			.reserved = (479 + i) * MIB, .temp = 60 + i, .power = 250000 + i, .power_limit = 700000 + i,
			.energy = 9000000 + i, .sm_clock = 1410 + i, .mem_clock = 2619 + i, .throttle = 0x24,
			.pcie_tx = 111000 + i, .pcie_rx = 222000 + i, .enc = 11 + i, .dec = 5 + i,
			.ecc_corrected = 300 + i, .fan = 104 + i, .compute_mode = 3,
			.minor = 7 + i, .numa = i % 2, .nvlink_tx = 4000000, .nvlink_rx = 8000000,
			.max_sm_clock = 3105, .max_mem_clock = 11501, .width = 16, .max_width = 16, .replays = 9,
			.sm_active = 31 + i, .tensor = 17 + i, .occupancy = 23 + i, .dram = 13 + i,
			.gpm_tx_mib = 300 + i, .gpm_rx_mib = 700 + i,
			.retired = ANY, .nvlinks = 4, .two_instances = 1, .name = "NVIDIA H100 80GB HBM3",
		};
		snprintf(scenario.gpus[i].uuid, sizeof(text), "GPU-51a1a7ed-0000-4000-8000-%012u", i);
		snprintf(scenario.gpus[i].pci_address, sizeof(text), "0000000F:%02X:00.0", 0xA0 + i);
	}
}

#define IS(kind) (!strncmp(line, #kind " ", sizeof(#kind)))
#define ADD(kind, ...)                                                                    \
	do {                                                                              \
		require(scenario.kind##_count < MAX_LINES, line);                         \
		scenario.kind##s[scenario.kind##_count] = (struct kind){ __VA_ARGS__ };   \
		assign(&scenario.kind##s[scenario.kind##_count++], kind##_fields, line);  \
	} while (0)

static struct phases *map_phases(const char *name)
{
	char path[PATH_MAX];
	struct phases *phases;

	snprintf(path, PATH_MAX, "%s/%s", directory, name);
	phases = phases_open(path);
	require(!!phases, path);
	return phases;
}

static void unmap_phases(void)
{
	for (unsigned gpu = 0; gpu < MAX_GPUS; gpu++)
		for (unsigned i = 0; i < scenario.process_count[gpu]; i++)
			if (scenario.processes[gpu][i].marks)
				munmap(scenario.processes[gpu][i].marks, sizeof(struct phases));
}

static void parse_line(const char *line)
{
	if (IS(driver)) {
		assign(&scenario.driver, driver_fields, line);
		require(scenario.driver.gpus <= MAX_GPUS, line);
	} else if (IS(gpu)) {
		struct gpu which = { .index = ANY };

		assign(&which, gpu_fields, line);
		for (unsigned i = 0; i < MAX_GPUS; i++)
			if (which.index == ANY || which.index == i)
				assign(&scenario.gpus[i], gpu_fields, line);
	} else if (IS(process)) {
		struct process process = { .memory = 256 * MIB, .instance = UINT32_MAX, .lists = 1, .until_us = ANY };

		assign(&process, process_fields, line);
		require(process.gpu < MAX_GPUS && scenario.process_count[process.gpu] < MAX_PROCESSES, line);
		if (*process.phases)
			process.marks = map_phases(process.phases);
		scenario.processes[process.gpu][scenario.process_count[process.gpu]++] = process;
	} else if (IS(sample)) {
		ADD(sample, .age_ms = 1);
	} else if (IS(fault)) {
		ADD(fault, .gpu = ANY);
	} else if (IS(xid)) {
		ADD(xid, .count = 1, .event = 8);
	} else if (IS(instance)) {
		ADD(instance, .gpu = 0);
	} else {
		require(!*line, line);
	}
}

/* Each has half of the memory. Their slots are 1 and 3, so that there are empty slots before and between. */
static void add_two_instances(uint64_t index)
{
	const struct gpu *gpu = &scenario.gpus[index];

	for (unsigned i = 0; i < 2; i++) {
		require(scenario.instance_count < MAX_LINES, "instance");
		scenario.instances[scenario.instance_count++] = (struct instance){
			.gpu = index, .slot = 1 + 2 * i, .id = 5 + i, .total = gpu->total / 2, .used = gpu->used / 2,
			.reserved = gpu->reserved / 2, .profile = "3g.40gb",
		};
	}
}

static void read_scenario(void)
{
	int fd = open(scenario_path, O_RDONLY | O_CLOEXEC);
	struct stat file;
	char *contents;

	require(fd >= 0 && !fstat(fd, &file), scenario_path);
	contents = mmap(NULL, file.st_size + 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	require(contents != MAP_FAILED && read(fd, contents, file.st_size) == file.st_size, scenario_path);
	close(fd);
	unmap_phases();
	set_defaults();
	for (char *rest = contents, *line; (line = strsep(&rest, "\n"));)
		parse_line(line + strspn(line, " \t"));
	munmap(contents, file.st_size + 1);
	for (unsigned i = 0; i < scenario.driver.gpus; i++)
		if (scenario.gpus[i].mig && scenario.gpus[i].two_instances)
			add_two_instances(i);
	note_changes();
}

void refresh_scenario(void)
{
	static uint64_t loaded = ANY;
	uint64_t current = __atomic_load_n(&shared->generation, __ATOMIC_ACQUIRE);
	struct stat file;

	if (shared == &unshared && !stat(scenario_path, &file))
		current = file.st_ino ^ file.st_mtim.tv_sec << 32 ^ file.st_mtim.tv_nsec;
	if (current != loaded)
		read_scenario();
	loaded = current;
}

__attribute__((constructor)) static void find_files(void)
{
	char shared_path[PATH_MAX];
	Dl_info library;
	int length, fd;

	require(dladdr(find_files, &library), "dladdr");
	length = strrchr(library.dli_fname, '/') - library.dli_fname;
	snprintf(directory, sizeof(directory), "%.*s", length, library.dli_fname);
	snprintf(scenario_path, PATH_MAX, "%s/scenario", directory);
	snprintf(shared_path, PATH_MAX, "%s/shared", directory);
	fd = open(shared_path, O_RDWR | O_CLOEXEC);
	if (fd >= 0) {
		shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
		require(shared != MAP_FAILED, shared_path);
		close(fd);
	}
}

__attribute__((destructor)) static void unmap_files(void)
{
	unmap_phases();
	if (shared != &unshared)
		munmap(shared, sizeof(*shared));
}
