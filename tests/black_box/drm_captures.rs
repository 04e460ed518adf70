//! Replays captures of real AMD and Intel cards. tests/hardware/goals.mk describes the folder.
//!
//! The expected figures are those of LACT's and MangoHud's decoders, in the maps' units.

use crate::support::{sysfs::*, *};
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

/// Where the bridge reads something else than LACT, a comment says what.
const CARDS: [(&str, &str); 12] = [
    (
        "amd-r7-240",
        "sm_util_pct=- power_mw=- sm_clock_mhz=400 mem_clock_mhz=1150 temp_c=52 fan_speed_pct=40 \
         mem_total=2147483648 mem_used=495321088",
    ),
    (
        "amd-rx580",
        "sm_util_pct=11 sm_clock_mhz=798 mem_clock_mhz=1750 power_mw=41045 power_limit_mw=155000 temp_c=44 \
         fan_speed_pct=14 mem_total=4294967296 mem_used=536870912 throttle_reasons=-",
    ),
    (
        "amd-rx6900xt",
        "sm_util_pct=3 sm_clock_mhz=500 mem_clock_mhz=1000 power_mw=36000 power_limit_mw=289000 temp_c=56 \
         fan_speed_pct=0 mem_total=17163091968 mem_used=668274688 throttle_reasons=0 energy_mj=-",
    ),
    (
        "amd-rx7600s",
        "sm_util_pct=0 sm_clock_mhz=0 mem_clock_mhz=96 power_mw=1000 power_limit_mw=95000 temp_c=53 \
         fan_speed_pct=30 throttle_reasons=0 energy_mj=-",
    ),
    // The table's 24%. The text file, read at another moment, says 2.
    (
        "amd-rx7800xt",
        "sm_util_pct=24 sm_clock_mhz=2011 mem_clock_mhz=456 power_mw=32000 power_limit_mw=236000 temp_c=24 \
         fan_speed_pct=35 throttle_reasons=0",
    ),
    (
        "amd-rx9070",
        "sm_util_pct=25 sm_clock_mhz=900 mem_clock_mhz=1124 power_mw=49000 power_limit_mw=200000 temp_c=48 \
         fan_speed_pct=46 throttle_reasons=0",
    ),
    // The two APUs' memory is VRAM and GTT together.
    ("amd-phoenix", "sm_util_pct=0 sm_clock_mhz=800 power_mw=3103 temp_c=25 mem_total=35728945152 mem_used=1484292096"),
    (
        "amd-strixpoint",
        "sm_util_pct=3 sm_clock_mhz=848 power_mw=9087 temp_c=38 mem_total=16977874944 mem_used=4461391872",
    ),
    ("intel-a380-i915", "sm_clock_mhz=600 power_limit_mw=55000 temp_c=55 throttle_reasons=0"),
    // The actual clock. LACT's 300 MHz is the requested one.
    ("intel-a380-xe", "sm_clock_mhz=0 power_limit_mw=55000 temp_c=56 throttle_reasons=0"),
    ("intel-b580-6.16", "sm_clock_mhz=400 power_limit_mw=- temp_c=46 throttle_reasons=0 energy_mj=29523753"),
    ("intel-cometlake", "sm_clock_mhz=300 sm_util_pct=- temp_c=- mem_total=-"),
];

fn captures() -> PathBuf {
    std::env::var_os("CAPTURES").expect("use make test-captures").into()
}

/// Those that are there. A folder need not have them all.
fn present<Expected: Copy>(folder: &str, all: &[(&str, Expected)]) -> Vec<(PathBuf, Expected)> {
    let paths = all.iter().map(|&(name, expected)| (captures().join(folder).join(name), expected));
    let found: Vec<_> = paths.filter(|(path, _)| path.exists()).collect();
    if found.len() < all.len() {
        cannot_run(&format!("{} of {} captures are missing", all.len() - found.len(), all.len()));
    }
    found
}

fn cards_in(folder: &Path) -> Vec<String> {
    let names = fs::read_dir(folder).unwrap().flatten().map(|entry| entry.file_name().into_string().unwrap());
    names.filter(|name| name.starts_with("card")).collect()
}

/// The folders that hold a card, at any depth.
fn machines_in(folder: PathBuf) -> Vec<PathBuf> {
    if !cards_in(&folder).is_empty() {
        return vec![folder];
    }
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.is_dir()).flat_map(machines_in).collect()
}

fn replay(folder: &Path, flags: &str) -> Rig {
    let link_all = || {
        for name in &cards_in(folder) {
            symlink(folder.join(name), format!("/sys/class/drm/{name}")).unwrap();
        }
        fs::create_dir("/sys/class/kfd").unwrap();
        symlink(folder.join("kfd"), KFD).unwrap();
    };
    rig(format!("--vendors=amd,intel --drm-clients {flags}").trim_end(), link_all).0
}

#[test]
#[ignore = "needs captures"]
fn every_card_gives_what_other_decoders_read() {
    for (folder, expected) in present("", &CARDS) {
        println!("{}", folder.display());
        assert_fields(&replay(&folder, ""), 0, expected);
    }
}

#[test]
#[ignore = "needs captures"]
fn any_machine_is_published_without_complaint() {
    let machines = machines_in(captures());
    if machines.is_empty() {
        return cannot_run("there are no captures of AMD or Intel cards");
    }
    for folder in &machines {
        println!("{}", folder.display());
        let uevent = fs::read_to_string(folder.join(&cards_in(folder)[0]).join("device/uevent")).unwrap();
        if uevent.contains("DRIVER=radeon") {
            // That driver has nothing to read.
            let rig = replay(folder, "--idle-if-no-gpu");
            assert_contains(&rig.daemon.log(), &["radeon driver", "move it to amdgpu"]);
            continue;
        }
        let rig = replay(folder, "");
        println!("{}", run(&mut rig.sandbox.bridge("--dump")).stdout);
        rig.run(3000);
        assert_eq!((rig.maps.info(0)["health"], rig.maps.status()["nvml_errors"]), (1, 0));
        assert_eq!(rig.daemon.warnings(), [""; 0]);
    }
    println!("{} machines are replayed", machines.len());
}

#[test]
#[ignore = "needs captures"]
fn tables_alone() {
    let tables = [
        (
            "dgpu-v1.3",
            "sm_util_pct=64 power_mw=33000 sm_clock_mhz=2165 mem_clock_mhz=1000 temp_c=36 throttle_reasons=0",
        ),
        // An APU's table only shows that it is one. These are the invented text files', with GTT.
        ("apu-v2.2", "sm_util_pct=12 temp_c=47 mem_used=3221225472"),
    ];
    for (path, expected) in present("amd-gpu-metrics", &tables) {
        let (rig, ()) =
            rig("--vendors=amd", || Card::amd(0, "0000:03:00.0").set_table(&Table(fs::read(path).unwrap())));
        assert_fields(&rig, 0, expected);
    }
}

#[test]
#[ignore = "needs captures"]
fn fdinfo_gives_resident_memory() {
    let files = [
        ("i915-dg2", ("i915", "0000:0a:00.0", 19_848)),
        ("xe-dgpu", ("xe", "0000:03:00.0", 23_992)),
        ("amdgpu-legacy", ("amdgpu", "0000:08:00.0", 2068)),
        ("amdgpu-standard", ("amdgpu", "0000:04:00.0", 155_068)),
    ];
    for (path, (driver, address, kib)) in present("fdinfo", &files) {
        let pasted = fs::read_to_string(path).unwrap();
        let lines = pasted.lines().filter_map(|line| line.split_once(':'));
        let with_tabs: String = lines.map(|(key, value)| format!("{key}:\t{}\n", value.trim())).collect();
        let (rig, client) =
            rig("--vendors=amd,intel --drm-clients", || Client::of(&Card::plug_in(0, address, driver, "0:0"), ""));
        for text in [pasted, with_tabs] {
            client.set_raw(3, text.as_bytes());
            rig.run(500);
            assert_eq!(rig.maps.process(client.pid())["used_gpu_memory_total"], kib << 10, "{driver}");
        }
    }
}

/// Writes out the files, and returns each GPU node's `gpu_id` and render minor. Where an id is missing, it is made up.
fn unpack_topology(joined: &str) -> Vec<(u64, u64)> {
    for file in joined.split("==> ").skip(1) {
        let (path, contents) = file.split_once(" <==\n").unwrap();
        write(format!("{KFD}/topology/{path}"), contents);
    }
    let describe = |node: PathBuf| {
        let properties = fs::read_to_string(node.join("properties")).unwrap();
        let minor = properties.lines().find_map(|line| line.strip_prefix("drm_render_minor "))?.parse::<u64>().unwrap();
        if !node.join("gpu_id").exists() {
            write(node.join("gpu_id"), minor.to_string());
        }
        (minor > 0).then(|| (fs::read_to_string(node.join("gpu_id")).unwrap().trim().parse().unwrap(), minor))
    };
    fs::read_dir(format!("{KFD}/topology/nodes")).unwrap().filter_map(|node| describe(node.unwrap().path())).collect()
}

#[test]
#[ignore = "needs captures"]
fn every_kfd_node_belongs_to_its_card_and_partition() {
    // The cards in the order of their render minors, how many minors each has, and how many nodes there are.
    let hosts = [
        ("amd-mi210-kfd", ("0:63 0:43 0:03 0:26 0:e3 0:c3 0:83 0:a3", 1, 8)),
        ("amd-mi300x-cpx-kfd", ("0:05 0:27 0:47 0:65 0:85 0:a7 0:c7 0:e5", 8, 63)),
        ("amd-mi308x-cpx-kfd", ("0:0a 0:80 0:a4 0:c8 1:0b 1:81 1:a5 1:c9", 8, 32)),
    ];
    for (folder, (buses, minors_each, node_count)) in present("", &hosts) {
        let addresses: Vec<String> = buses.split(' ').map(|bus| format!("000{bus}:00.0")).collect();
        let (rig, nodes) = rig("--vendors=amd", || {
            for (number, address) in (0..).zip(&addresses) {
                Card::amd(number, address)
                    .set("current_compute_partition", if minors_each > 1 { "CPX" } else { "SPX" });
            }
            let nodes = unpack_topology(&fs::read_to_string(folder.join("topology.txt")).unwrap());
            for (gpu_id, minor) in &nodes {
                set_rocm_memory(4_000_000 + minor, &[(*gpu_id, MIB)]);
            }
            nodes
        });
        assert_eq!(
            [nodes.len(), rig.maps.keys("gpu_partition").len()],
            [node_count, if minors_each > 1 { node_count } else { 0 }]
        );
        for (_, minor) in nodes {
            let gpu = rig.maps.process(4_000_000 + minor)["gpu_device_primary"];
            assert_eq!(rig.maps.info(gpu).text("pci_address"), addresses[((minor - 128) / minors_each) as usize]);
            assert_eq!(rig.maps.process_on(4_000_000 + minor, gpu)["mig_instance"], (minor - 128) % minors_each);
        }
    }
}
