/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/*
 * What the simulated driver does is set by the text file "scenario" beside the
 * library. Each line is one of the structs below by name, then field=value
 * pairs, as in "process gpu=1 pid=100 memory=4096 sm=90". Fields that are left
 * out keep the defaults in scenario.c.
 */
#pragma once
#include <stdint.h>

#define ANY UINT64_MAX
#define MAX_GPUS 32
#define MAX_PROCESSES 1024
#define MAX_LINES 1024

typedef char text[96]; /* written with %XX for odd bytes */

struct driver {
	uint64_t gpus;
	uint64_t window_ms; /* utilization is the mean over this long; with 0 every change shows at once */
	uint64_t sample_ms; /* how often each process is sampled; by default once a window */
	uint64_t one_lock; /* calls are served one at a time, in the order in which they came */
	uint64_t samples_ahead_ms; /* how far the driver's wall clock is ahead, or behind if negative */
	uint64_t seed; /* for random delays */
	uint64_t pcie_ms; /* how long a PCIe call blocks */
	uint64_t v3_bytes; /* the size of a _v3 process record */
	uint64_t growth; /* a list that was too long for its buffer grows by this much */
	uint64_t resets; /* handles from before a change are invalid */
	uint64_t nodes; /* init needs /dev/nvidia*, and tries to make them; for guests only */
	uint64_t newer_samples; /* only GetProcessesUtilizationInfo has any */
	uint64_t old_events; /* only the plain Xid event can be registered */
	uint64_t old_fabric; /* GetGpuFabricInfoV knows only version 2 */
	uint64_t leaked_fds; /* by each session */
	uint64_t spent; /* an init that sees this makes every later one in that process fail */
	text version;
	text build; /* init fails unless the library's build mark is this */
};

struct process {
	uint64_t gpu, pid, memory, instance;
	uint64_t lists; /* 1 compute, 2 graphics, 4 MPS; 0 leaves only its samples */
	uint64_t sm, mem, enc, dec;
	uint64_t until_us; /* wall time at which it went idle */
	char phases[24]; /* a file in which a real job marks its GPU work: see phases.h */
	struct phases *marks; /* that file, mapped */
};

/* A clock, or a value that is read as a field, is not supported if it is -1. */
struct gpu {
	uint64_t index; /* ANY sets all */
	uint64_t sm, mem, total, used, reserved, temp, power, power_limit, energy;
	uint64_t sm_clock, mem_clock, throttle, pcie_tx, pcie_rx, enc, dec;
	uint64_t ecc_corrected, ecc_uncorrected, fan, compute_mode, minor, numa;
	uint64_t nvlinks; /* how many links it has */
	uint64_t nvlinks_down, nvlinks_asleep; /* how many of them */
	uint64_t nvlink_tx, nvlink_rx; /* KiB/s over all links */
	uint64_t nvlink_since_ms; /* boot time at which the totals were 0 */
	uint64_t nvlink5; /* only the byte counters work */
	uint64_t mig; /* 1 on; 2 on, and the parent answers NO_PERMISSION */
	uint64_t two_instances; /* under MIG it has instances 5 and 6, unless this is 0 */
	uint64_t mig_layout; /* changing it gives the same instance ids other UUIDs */
	uint64_t energy_since_ms; /* if set, the boot time from which the energy follows the power */
	uint64_t max_sm_clock, max_mem_clock, width, max_width;
	uint64_t action, remap_pending, remap_failed, replays, link_errors;
	uint64_t retired; /* if set, it has that many retired pages instead of remapped rows */
	uint64_t fabric_state, fabric_status, fabric_mask, fabric_summary;
	uint64_t sram_exceeded, channel_repair, tpc_repair, unrepairable;
	uint64_t gpm; /* 1 has profiling; 2 too, but its percentages are NaN */
	uint64_t sm_active, tensor, occupancy, dram, gpm_tx_mib, gpm_rx_mib;
	uint64_t sm_active_5, sm_active_6; /* of the two instances, in hundredths of a percent */
	text name;
	text uuid;
	text pci_address;
};

/* A MIG device. Those that are compute instances of one GPU instance have the same id and memory. */
struct instance {
	uint64_t gpu, slot, id, total, used, reserved;
	text profile;
};

/* A record added to each utilization reply, right or wrong. */
struct sample {
	uint64_t gpu, pid, sm, age_ms, ahead_ms;
};

/* Applies to every function whose name contains "call". */
struct fault {
	uint64_t gpu, code;
	uint64_t delay_ms, delay_us; /* each call takes this long... */
	uint64_t longest_us; /* ...or a random time from there to this */
	uint64_t stall; /* does not answer while this line is there */
	uint64_t hang; /* never answers */
	uint64_t garbage; /* succeeds, and writes nonsense */
	uint64_t silent; /* succeeds, and writes nothing */
	text call;
};

/* Raising the count raises that many more. */
struct xid {
	uint64_t gpu, code, count;
	uint64_t event; /* the type of event that carries it */
};

struct scenario {
	struct driver driver;
	struct gpu gpus[MAX_GPUS];
	unsigned process_count[MAX_GPUS], sample_count, fault_count, xid_count, instance_count;
	struct sample samples[MAX_LINES];
	struct fault faults[MAX_LINES];
	struct xid xids[MAX_LINES];
	struct instance instances[MAX_LINES];
	struct process processes[MAX_GPUS][MAX_PROCESSES];
};

/*
 * If the file "shared" is there too, it is mapped as this struct, and the
 * scenario is read again when the generation changes. Without it, each call
 * looks whether the scenario file was replaced.
 */
struct shared {
	uint64_t generation, sessions, calls;
	/* The time in which any call was outstanding: of the spans that have ended, and the start of the present one, or 0. */
	uint64_t busy_us, busy_since_us;
	struct counter {
		char function[56];
		uint64_t calls;
	} counters[127];
	/* Here, so that the energy outlasts the process that reads it. */
	struct meter {
		text uuid;
		uint64_t since_ms, read_us, power, microjoules;
	} meters[MAX_GPUS];
};

extern struct scenario scenario;
extern struct shared *shared;

void refresh_scenario(void);
