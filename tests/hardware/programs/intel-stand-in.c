// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * Preloaded, it answers i915's and xe's query for memory regions on a plain
 * file that holds the card's total and used bytes. i915's side is compiled
 * against the kernel's header; xe's is too new for some distributions to have.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <libdrm/i915_drm.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#define HOST_BYTES (64ULL << 30)

struct xe_query {
	__u64 extensions;
	__u32 query, size;
	__u64 data, reserved[2];
};

struct xe_regions {
	__u32 count, pad;
	struct {
		__u16 class, instance;
		__u32 page_size;
		__u64 total, used, visible, visible_used, reserved[6];
	} regions[2];
};

#define XE_QUERY DRM_IOWR(DRM_COMMAND_BASE, struct xe_query)

static int answer_i915(struct drm_i915_query *query, __u64 total, __u64 used)
{
	struct drm_i915_query_item *item = (void *)query->items_ptr;
	struct drm_i915_query_memory_regions *reply = (void *)item->data_ptr;
	int length = sizeof(*reply) + 2 * sizeof(reply->regions[0]);

	if (query->num_items != 1 || item->query_id != DRM_I915_QUERY_MEMORY_REGIONS || item->length < length)
		return -1;
	item->length = length;
	reply->num_regions = total ? 2 : 1;
	reply->regions[0] = (struct drm_i915_memory_region_info){ .probed_size = HOST_BYTES };
	reply->regions[1] = (struct drm_i915_memory_region_info){
		.region.memory_class = I915_MEMORY_CLASS_DEVICE, .probed_size = total, .unallocated_size = total - used
	};
	return 0;
}

static int answer_xe(struct xe_query *query, __u64 total, __u64 used)
{
	struct xe_regions reply = { 2, 0, { { 0, 0, 4096, HOST_BYTES }, { 1, 1, 65536, total, used } } };

	if (query->query != 1 || (query->size && query->size != sizeof(reply)))
		return -1;
	if (query->size)
		*(struct xe_regions *)query->data = reply;
	query->size = sizeof(reply);
	return 0;
}

int ioctl(int fd, unsigned long request, ...)
{
	char text[64] = "";
	__u64 total, used;
	va_list list;

	va_start(list, request);
	void *argument = va_arg(list, void *);

	va_end(list);
	if (request != DRM_IOCTL_I915_QUERY && request != XE_QUERY)
		return syscall(SYS_ioctl, fd, request, argument);
	int is_filled = pread(fd, text, sizeof(text) - 1, 0) > 0 && sscanf(text, "%llu %llu", &total, &used) == 2;

	errno = EINVAL;
	if (!is_filled)
		return -1;
	return request == XE_QUERY ? answer_xe(argument, total, used) : answer_i915(argument, total, used);
}
