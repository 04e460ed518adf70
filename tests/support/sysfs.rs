//! Invented AMD and Intel cards, in a /sys/class, a /dev and a network namespace that are the calling thread's own.

use super::{Program, Rig, Sandbox, built, mount_new};
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};
use nix::sys::socket::{AddressFamily, MsgFlags, NetlinkAddr, SockFlag, SockProtocol, SockType, sendto, socket};
use nix::sys::stat::{Mode, SFlag, makedev, mknod};
use std::collections::BTreeSet;
use std::fmt::Display;
use std::fs;
use std::os::{fd::AsRawFd, unix::fs::symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicU64, Ordering};

pub const GIB: u64 = 1 << 30;
pub const KFD: &str = "/sys/class/kfd/kfd";

pub fn write(path: impl AsRef<Path>, contents: impl AsRef<[u8]>) {
    fs::create_dir_all(path.as_ref().parent().unwrap()).unwrap();
    fs::write(path, contents).unwrap();
}

pub fn mount_empty(sandbox: &Sandbox) {
    unshare(CloneFlags::CLONE_NEWNET).unwrap();
    sandbox.use_private_dev();
    hide_real_cards();
}

pub fn hide_real_cards() {
    mount_new("tmpfs", Path::new("/sys/class"));
    fs::create_dir("/sys/class/drm").unwrap();
}

/// A device on the PCI bus, with ids such as `10de:2330`. An empty `driver` is none. The sandbox has a bus of its own.
pub fn put_on_bus(address: &str, pci_id: &str, driver: &str) -> PathBuf {
    let device = PathBuf::from(format!("/sys/bus/pci/devices/{address}"));
    let _ = fs::remove_dir_all(&device);
    let (vendor, model) = pci_id.split_once(':').unwrap();
    for (name, value) in [("vendor", vendor), ("device", model), ("class", "030200")] {
        write(device.join(name), format!("0x{}\n", value.to_lowercase()));
    }
    if !driver.is_empty() {
        symlink(format!("../../bus/pci/drivers/{driver}"), device.join("driver")).unwrap();
    }
    device
}

/// The daemon on simulated clocks, with two NVIDIA GPUs for it to read if the arguments ask for them.
pub fn rig<Made>(arguments: &str, make: impl FnOnce() -> Made) -> (Rig, Made) {
    let mut made = None;
    let rig = Rig::start_with("driver gpus=2", |command, _, sandbox| {
        mount_empty(sandbox);
        made = Some(make());
        let preloads = format!("{}:{}", built("shim.so").display(), built("intel-stand-in.so").display());
        command.args(arguments.split_whitespace()).env("LD_PRELOAD", preloads);
    });
    (rig, made.unwrap())
}

/// The field of gpu_device or gpu_device_info, if its valid bit is set.
pub fn field(rig: &Rig, gpu: u64, name: &str) -> Option<u64> {
    let of_device = super::RELEASED[1].fields.iter().position(|field| field.0 == name);
    let of_info = ["mig_enabled", "power_limit_mw", "energy_mj", "minor", "numa_node", "xid_count", "recovery_action"];
    let bit = of_device.unwrap_or_else(|| 32 + of_info.iter().position(|field| *field == name).expect(name));
    let info = rig.maps.info(gpu);
    let value = if of_device.is_some() { rig.maps.device(gpu)[name] } else { info[name] };
    (info["valid_fields"] >> bit & 1 == 1).then_some(value)
}

/// Takes words such as `temp_c=56`, and `fan_speed_pct=-` for a field that is absent.
#[track_caller]
pub fn assert_fields(rig: &Rig, gpu: u64, expected: &str) {
    let names = expected.split_whitespace().map(|word| word.split_once('=').unwrap().0);
    let spell = |name| format!("{name}={}", field(rig, gpu, name).map_or("-".into(), |value| value.to_string()));
    assert_eq!(names.map(spell).collect::<Vec<_>>(), expected.split_whitespace().collect::<Vec<_>>(), "GPU {gpu}");
}

/// A daemon finds the clients of all tests that run beside it, so no two cards have the same render node.
fn unused_minors() -> u64 {
    static TAKEN: AtomicU64 = AtomicU64::new(0);
    (u64::from(std::process::id()) % 250 + 1) * 4096 + TAKEN.fetch_add(8, Ordering::Relaxed) % 4096
}

#[derive(Clone)]
pub struct Card {
    pub address: String,
    pub number: u64,
    /// The next seven are its partitions'.
    pub render_minor: u64,
    pub device: PathBuf,
}

impl Card {
    pub fn plug_in(number: u64, address: &str, driver: &str, pci_id: &str) -> Self {
        let device = PathBuf::from(format!("/sys/class/devices/pci0000:00/{address}"));
        let card = Self { address: address.into(), number, render_minor: unused_minors(), device };
        card.set("uevent", format!("DRIVER={driver}\nPCI_CLASS=30000\nPCI_ID={pci_id}\nPCI_SLOT_NAME={address}"));
        card.set_all("numa_node=-1 power/control=on power/runtime_status=active");
        card.bind();
        put_on_bus(address, pci_id, driver);
        card
    }

    /// With the text files, and no table.
    pub fn amd(number: u64, address: &str) -> Self {
        let card = Self::plug_in(number, address, "amdgpu", "1002:7499");
        card.set_all("gpu_busy_percent=12 mem_busy_percent=4 hwmon/hwmon3/temp1_input=47000 hwmon/hwmon3/pwm1=102");
        card.set_all("hwmon/hwmon3/power1_average=61500000 hwmon/hwmon3/power1_cap=210000000");
        card.set_all("hwmon/hwmon3/freq1_input=1450000000 hwmon/hwmon3/freq2_input=875000000");
        card.set_all(&format!("mem_info_vram_total={} mem_info_vram_used={GIB}", 64 * GIB));
        card.set_all(&format!("mem_info_gtt_total={} mem_info_gtt_used={}", 32 * GIB, 2 * GIB));
        card
    }

    pub fn xe(number: u64, address: &str) -> Self {
        let card = Self::plug_in(number, address, "xe", "8086:E2FF");
        card.set_all("tile0/gt0/gtidle/idle_residency_ms=5000 tile0/gt0/freq0/act_freq=1900");
        card.set_all("tile0/gt0/freq0/throttle/status=0 hwmon/hwmon1/temp2_input=51000 hwmon/hwmon1/temp2_label=pkg");
        card.set_all("hwmon/hwmon1/energy1_input=0 hwmon/hwmon1/energy2_input=7000000 hwmon/hwmon1/power2_max=0");
        card
    }

    pub fn i915(number: u64, address: &str) -> Self {
        let card = Self::plug_in(number, address, "i915", "8086:56FF");
        card.set_all(&format!("drm/card{number}/gt_act_freq_mhz=950 drm/card{number}/gt/gt0/rc6_residency_ms=5000"));
        card
    }

    fn nodes(&self) -> [String; 2] {
        [format!("card{}", self.number), format!("renderD{}", self.render_minor)]
    }

    pub fn bind(&self) {
        for node in self.nodes() {
            let directory = self.device.join("drm").join(&node);
            fs::create_dir_all(&directory).unwrap();
            symlink("../..", directory.join("device")).unwrap();
            symlink(directory, format!("/sys/class/drm/{node}")).unwrap();
        }
    }

    pub fn unbind(&self) {
        for node in self.nodes() {
            fs::remove_file(format!("/sys/class/drm/{node}")).unwrap();
        }
        fs::remove_dir_all(self.device.join("drm")).unwrap();
    }

    pub fn set(&self, name: &str, value: impl Display) {
        write(self.device.join(name), format!("{value}\n"));
    }

    /// Takes words such as `power/control=auto`.
    pub fn set_all(&self, assignments: &str) {
        for (name, value) in assignments.split_whitespace().map(|word| word.split_once('=').unwrap()) {
            self.set(name, value);
        }
    }

    pub fn remove(&self, name: &str) {
        fs::remove_file(self.device.join(name)).unwrap();
    }

    /// It can still be opened, but every read gives EINVAL.
    pub fn make_failing(&self, name: &str) {
        self.remove(name);
        symlink("/proc/self/clear_refs", self.device.join(name)).unwrap();
    }

    pub fn set_table(&self, table: &Table) {
        write(self.device.join("gpu_metrics"), &table.0);
    }

    /// Returns its `gpu_id`. A partition has 24 GiB and two dies.
    pub fn add_kfd_node(&self, partition: u64) -> u64 {
        let hex = |range: std::ops::Range<usize>| u64::from_str_radix(&self.address[range], 16).unwrap();
        let (location, gpu_id) = (hex(5..7) << 8 | hex(8..10) << 3 | partition, 5000 + 10 * self.number + partition);
        let node = format!("{KFD}/topology/nodes/{}", 1 + 8 * self.number + partition);
        let place =
            format!("location_id {location}\ndomain {}\ndrm_render_minor {}", hex(0..4), self.render_minor + partition);
        write(format!("{node}/properties"), format!("cpu_cores_count 0\nsimd_count 304\n{place}\nnum_xcc 2\n"));
        write(format!("{node}/gpu_id"), format!("{gpu_id}\n"));
        write(format!("{node}/mem_banks/0/properties"), format!("heap_type 1\nsize_in_bytes {}\n", 24 * GIB));
        write(format!("{KFD}/topology/nodes/0/properties"), "cpu_cores_count 8\nsimd_count 0\nlocation_id 0\n");
        write(format!("{KFD}/topology/generation_id"), format!("{gpu_id}\n"));
        fs::create_dir_all(format!("{KFD}/proc")).unwrap();
        gpu_id
    }

    /// The kernel broadcasts it within this network namespace, as it does a driver's.
    pub fn send_uevent(&self, pair: &str) {
        let path = format!("/devices/pci0000:00/{}/drm/card{}", self.address, self.number);
        let event = format!("change@{path}\0ACTION=change\0DEVPATH={path}\0SUBSYSTEM=drm\0{pair}\0");
        let (length, kind, is_request) = (16 + event.len() as u32, 16u16, 1u16);
        let parts =
            [&length.to_ne_bytes()[..], &kind.to_ne_bytes(), &is_request.to_ne_bytes(), &[0; 8], event.as_bytes()];
        let protocol = SockProtocol::NetlinkKObjectUEvent;
        let socket = socket(AddressFamily::Netlink, SockType::Raw, SockFlag::SOCK_CLOEXEC, protocol).unwrap();
        sendto(socket.as_raw_fd(), &parts.concat(), &NetlinkAddr::new(0, 0), MsgFlags::empty()).unwrap();
    }
}

/// What KFD says of a process: its bytes on each of these nodes.
pub fn set_rocm_memory(pid: u64, memory: &[(u64, u64)]) {
    for (gpu_id, bytes) in memory {
        write(format!("{KFD}/proc/{pid}/vram_{gpu_id}"), format!("{bytes}\n"));
    }
}

/// amdgpu's `gpu_metrics`, in which all is absent at first.
#[derive(Clone)]
pub struct Table(pub Vec<u8>);

impl Table {
    pub fn new(format: u8, revision: u8, size: u16) -> Self {
        let mut bytes = vec![0xff; size.into()];
        bytes[..4].copy_from_slice(&[size as u8, (size >> 8) as u8, format, revision]);
        Self(bytes)
    }

    /// Revision 3, with 40% of load at 37 °C and 150 W.
    pub fn navi() -> Self {
        let table = Self::new(1, 3, 120).with(4, 2, &[37, 45]).with(16, 2, &[40, 9, 3, 150]).with(24, 8, &[1 << 26]);
        table.with(40, 2, &[2050]).with(54, 2, &[2100, 800, 1125]).with(112, 8, &[0])
    }

    pub fn with(mut self, offset: usize, width: usize, values: &[u64]) -> Self {
        for (place, value) in self.0[offset..].chunks_exact_mut(width).zip(values) {
            place.copy_from_slice(&value.to_le_bytes()[..width]);
        }
        self
    }

    /// Revision 9. Each field is an id, a width and its values.
    pub fn tagged(fields: &[(u64, usize, &[u64])]) -> Self {
        let mut table = Self::new(1, 9, 8).with(4, 4, &[fields.len() as u64]);
        for &(id, width, values) in fields {
            let tag = u64::from(width.ilog2() * 2) << 20 | id << 10 | values.len() as u64;
            let start = table.0.len();
            table.0.resize(start + 8 + width * values.len(), 0);
            table = table.with(start, 8, &[tag]).with(start + 8, width, values);
        }
        let size = table.0.len() as u64;
        table.with(0, 2, &[size])
    }
}

/// A real process with real descriptors of a DRM node. Only their fdinfo is made up.
pub struct Client {
    pub process: Program,
}

impl Client {
    pub fn start() -> Self {
        let client = Self { process: Program::spawn(&mut Command::new(built("drm-client"))) };
        let (made_up, real) = (client.fdinfo(), format!("/proc/{}/fdinfo", client.pid()));
        fs::create_dir_all(&made_up).unwrap();
        mount(Some(&made_up), real.as_str(), None::<&str>, MsFlags::MS_BIND, None::<&str>).unwrap();
        client
    }

    /// Its descriptor is number 3.
    pub fn of(card: &Card, keys: &str) -> Self {
        let mut client = Self::start();
        client.open(card.render_minor, keys);
        client
    }

    fn fdinfo(&self) -> PathBuf {
        format!("/dev/fdinfo/{}", self.pid()).into()
    }

    pub fn pid(&self) -> u64 {
        self.process.pid()
    }

    /// Through a node of its own, as in a container.
    pub fn open(&mut self, minor: u64, keys: &str) -> u64 {
        let node = format!("/dev/container-{}-{minor}", self.pid());
        if !fs::exists(&node).unwrap() {
            mknod(node.as_str(), SFlag::S_IFCHR, Mode::S_IRUSR, makedev(226, minor)).unwrap();
        }
        let fd = self.process.ask(&format!("hold {node}"))[0];
        self.set(fd, keys);
        fd
    }

    /// Takes lines such as `client-id: 7`, with commas between them.
    pub fn set(&self, fd: u64, keys: &str) {
        let lines: String = keys.split(", ").map(|line| format!("drm-{}\n", line.replacen(": ", ":\t", 1))).collect();
        self.set_raw(fd, format!("pos:\t0\nflags:\t02100002\n{lines}").as_bytes());
    }

    pub fn set_raw(&self, fd: u64, fdinfo: &[u8]) {
        write(self.fdinfo().join(fd.to_string()), fdinfo);
    }
}

/// Tells which files were opened.
pub struct Openings(Inotify);

impl Openings {
    pub fn below(directory: impl AsRef<Path>) -> Self {
        let openings = Self(Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC).unwrap());
        openings.watch(directory.as_ref());
        openings
    }

    fn watch(&self, directory: &Path) {
        for entry in fs::read_dir(directory).unwrap().flatten().filter(|entry| entry.file_type().unwrap().is_dir()) {
            self.watch(&entry.path());
        }
        self.0.add_watch(directory, AddWatchFlags::IN_OPEN).unwrap();
    }

    /// Their names, since the last call.
    pub fn take(&self) -> BTreeSet<String> {
        let events = std::iter::from_fn(|| self.0.read_events().ok()).flatten();
        let files = events.filter(|event| !event.mask.contains(AddWatchFlags::IN_ISDIR));
        files.map(|event| event.name.expect("the queue overflowed").into_string().unwrap()).collect()
    }
}
