//! Finding the library and the device nodes, on this system and under a mounted host.

use crate::support::*;
use std::env::consts::ARCH;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

fn link(target: &str, at: &Path) {
    fs::create_dir_all(at.parent().unwrap()).unwrap();
    symlink(target, at).unwrap();
}

#[track_caller]
fn assert_loads(sandbox: &Sandbox, host: &Path, library: &Path) {
    let (daemon, maps) = Daemon::start(sandbox, &format!("--mode=real --host-path={}", host.display()));
    assert_eq!(maps.device(0)["sm_util_pct"], 40);
    assert_contains(&daemon.log(), &[&format!("loaded {}:", library.display())]);
}

#[test]
fn every_known_place_is_searched() {
    let sandbox = Sandbox::new();
    let debian = format!("usr/lib/{ARCH}-linux-gnu");
    let places = format!(
        "{debian} {debian}/nvidia/current lib/{ARCH}-linux-gnu usr/lib64 lib64 usr/lib run/nvidia/driver/{debian} \
         run/nvidia/driver/usr/lib64 home/kubernetes/bin/nvidia/lib64 usr/local/nvidia/lib64 opt/nvidia/lib64 usr/lib/wsl/lib \
         run/opengl-driver/lib usr/local/glibc/lib usr/local/glibc/usr/lib usr/local/lib usr/lib/nvidia/tesla"
    );
    for (number, place) in places.split(' ').enumerate() {
        let host = sandbox.path(&format!("host{number}"));
        assert_loads(&sandbox, &host, &Simulator::install(&host.join(place), "").library);
    }
}

#[test]
fn absolute_links_resolve_inside_the_host() {
    let sandbox = Sandbox::new();
    let host = sandbox.path("host");
    let driver = Simulator::install(&host.join("nix/store/abc/lib"), "");
    link("/etc/alternatives/nvml", &host.join("usr/lib64/libnvidia-ml.so.1"));
    link("../../../../../../opengl/lib/libnvidia-ml.so.1", &host.join("etc/alternatives/nvml"));
    link("/nix/store/abc", &host.join("opengl"));
    assert_loads(&sandbox, &host, &driver.library);
    let exact = format!("--host-path={0} --nvml-library-path={0}/usr/lib64/libnvidia-ml.so.1", host.display());
    assert_eq!(Daemon::start(&sandbox, &exact).1.status()["source"], 1);
}

#[test]
fn dead_links_loops_stubs_and_32_bit_libraries_are_passed_over() {
    let sandbox = Sandbox::new();
    let host = sandbox.path("host");
    let stub = Simulator::install(&host.join("cuda/stubs"), "fault call=Init code=9");
    link("/etc/alternatives/gone", &host.join(format!("usr/lib/{ARCH}-linux-gnu/libnvidia-ml.so.1")));
    link("libnvidia-ml.so.1", &host.join("usr/lib64/libnvidia-ml.so.1"));
    link("/cuda/stubs/libnvidia-ml.so.1", &host.join("lib64/libnvidia-ml.so.1"));
    fs::write(host.join("usr/lib/libnvidia-ml.so.1"), b"\x7fELF\x01\x01\x01").unwrap();
    fs::create_dir_all(host.join("etc/ld.so.conf.d")).unwrap();
    fs::write(host.join("etc/ld.so.conf.d/nvidia.conf"), "# comment\n/cuda/stubs\n/srv/driver\n").unwrap();
    assert_loads(&sandbox, &host, &Simulator::install(&host.join("srv/driver"), "").library);
    assert_eq!(stub.all_calls(), 0);
}

#[test]
fn this_system_is_searched_without_a_path_flag() {
    let sandbox = Sandbox::new();
    sandbox.hide_installed_driver();
    mount_new("tmpfs", Path::new("/usr/local/lib"));
    let _driver = Simulator::install(Path::new("/usr/local/lib"), "gpu sm=77");
    assert_eq!(Daemon::start(&sandbox, "").1.device(0)["sm_util_pct"], 77);

    let other = sandbox.simulator("gpu sm=88");
    let mut daemon = Daemon::spawn(sandbox.bridge("").env("LD_LIBRARY_PATH", other.library.parent().unwrap()));
    assert_eq!(daemon.wait_for_data(&sandbox).device(0)["sm_util_pct"], 88);
}

#[test]
fn a_driver_that_arrives_late_is_found_and_its_nodes_are_linked() {
    let mut rig = Rig::start_with("", |command, _, sandbox| {
        sandbox.hide_installed_driver();
        sandbox.use_private_dev();
        fs::create_dir(sandbox.path("host")).unwrap();
        command
            .args(["--nvml-library-path=", "--idle-if-no-gpu", "--symlink-nvidia-devs", "--host-path"])
            .arg(sandbox.path("host"));
    });
    rig.run(60_000);
    assert_eq!(
        (rig.sandbox.pinned().len(), rig.daemon.warnings().len(), fs::read_dir("/dev").unwrap().count()),
        (0, 1, 2)
    );

    let dev = rig.sandbox.path("host/dev");
    fs::create_dir_all(dev.join("nvidia-caps")).unwrap();
    ["nvidiactl", "nvidia0", "nvidia1", "sda"].iter().for_each(|name| fs::write(dev.join(name), "").unwrap());
    fs::write("/dev/nvidia0", "real").unwrap();
    symlink("/gone", "/dev/nvidia1").unwrap();
    let _driver = Simulator::install(&rig.sandbox.path("host/usr/lib64"), "");
    rig.run(10_000);
    rig.reopen_maps();
    assert_eq!(rig.maps.occupied_slots(), [0]);
    for name in ["nvidiactl", "nvidia1", "nvidia-caps"] {
        assert_eq!(Path::new("/dev").join(name).read_link().unwrap(), dev.join(name));
    }
    assert_eq!((fs::read_to_string("/dev/nvidia0").unwrap().as_str(), Path::new("/dev/sda").exists()), ("real", false));
}
