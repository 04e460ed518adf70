#!/bin/bash
# usage: capture-card.sh CARD FOLDER
# Copies the files of /sys/class/drm/CARD that the bridge reads, for `make test-captures`. It leaves out unique_id.
card=${1:?name a card, such as card1} out=$(realpath --canonicalize-missing "${2:?name a folder for the copy}")
cd "/sys/class/drm/$card" || exit
for file in gt_act_freq_mhz gt/gt0/{rc6_residency_ms,throttle_reason_*} \
	device/{uevent,numa_node,product_name,gpu_metrics,*_busy_percent,mem_info_{vram,gtt}_{total,used}} \
	device/{current_compute_partition,ras/umc_err_count,power/{control,runtime_status,autosuspend_delay_ms}} \
	device/hwmon/*/{temp,power,energy,freq,pwm}[12]* \
	device/tile0/gt0/{gtidle/idle_residency_ms,freq0/{act_freq,throttle/*}}; do
	[[ -f $file ]] || continue
	copy=$out/$card/$file
	mkdir -p "${copy%/*}" || exit
	# A card refuses to give some of the files that it has.
	cat "$file" >"$copy" 2>/dev/null || rm "$copy"
done
