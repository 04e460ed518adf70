use super::collector::Collector;
use super::*;
use crate::model::{Device, InstanceId, LogLine, NamedProcess, PciAddress, Pid, ReportedBy, Xid, XidDetails};
use crate::support::text::Text;
use std::io::Write;

const SEEDS: u64 = 2000;

fn address() -> PciAddress {
    PciAddress::parse(b"0000:3b:00.0").unwrap()
}

fn lines_of<S: AsRef<str>>(texts: impl IntoIterator<Item = S>) -> Vec<LogLine> {
    let mut collector = Collector::default();
    for (sequence, text) in texts.into_iter().enumerate() {
        collector.add(format!("4,{sequence},5,-;{}\n", text.as_ref()).as_bytes(), Age::New);
    }
    collector.errors.iter().map(|error| error.line).collect()
}

fn named(pid: u32, name: &[u8]) -> XidDetails {
    XidDetails { process: Some(NamedProcess { pid: Pid(pid), name: Text::new(name) }), ..XidDetails::default() }
}

fn line(device: Device, xid: u32, details: XidDetails) -> LogLine {
    LogLine { details, ..LogLine::new(device, Xid(xid)) }
}

fn second(line: LogLine) -> LogLine {
    LogLine { reported_by: ReportedBy::SecondLine, ..line }
}

#[test]
fn every_shape_of_nvidias_lines() {
    let none = XidDetails::default();
    let gpu = |xid, details| line(Device::Nvidia(address()), xid, details);
    let switch = |xid, is_fatal| line(Device::Switch(address()), xid, XidDetails { is_fatal, ..none });
    let xids = [
        ("PCI:0000:3b:00): 31, pid=77, name=train, channel 0x00000008, intr 0", gpu(31, named(77, b"train"))),
        ("PCI:0000:3B:00): 13, pid='<unknown>', name=<unknown>, Graphics Exception", gpu(13, none)),
        ("PCI:0000:3b:00): 79, GPU has fallen off the bus.", gpu(79, none)),
        ("PCI:0000:3b:00): 79, pid=0, GPU has fallen off the bus.", gpu(79, none)),
        ("PCI:0000:3b:00): 43, pid=77, Ch 00000008", gpu(43, named(77, b""))),
        ("PCI:0000:3b:00): 31, pid=77, name=a, b, Ch 00000008, intr 0", gpu(31, named(77, b"a, b"))),
        ("PCI:0000:3b:00): 31, pid=77, name=a, Ch 00000008, intr 0", gpu(31, named(77, b"a"))),
        ("PCI:0000:3b:00): 69, pid=77, name=a, B,, c, Class Error: ChId 1, Class 2", gpu(69, named(77, b"a, B,, c"))),
        ("0000:3b:00): 8, Channel 00000001", gpu(8, none)),
        (r"PCI:0000:3b:00): 43, pid=77, name=\xc3\xa9\x5c\x0a, Ch 1", gpu(43, named(77, "é\\\n".as_bytes()))),
        (
            "PCI:0000:3b:00 GPU-I:13 GPU-CI:00): 43, pid=77, name=a, Ch 1",
            gpu(43, XidDetails { instance: Some(InstanceId(13)), ..named(77, b"a") }),
        ),
        (
            "PCI:0000:3b:00): 45, pid=77, name=a, Ch 00000001 caused by previous Xid 149",
            gpu(45, XidDetails { caused_by: Some(Xid(149)), ..named(77, b"a") }),
        ),
        (
            "PCI:0000:3b:00): 149, UNIT  Fatal   XC0 i0 Link -1 (0x1 0x0)",
            gpu(149, XidDetails { is_fatal: true, ..none }),
        ),
        ("PCI:0000:3b:00): 145, UNIT Nonfatal XC1 i0 Link 12 (0x1 0x0)", gpu(145, none)),
        (
            "PCI:0000:3b:00): 154, GPU recovery action changed from 0x4 (Drain and Reset) to 0x2 (Node Reboot Required)",
            gpu(154, XidDetails { recovery_action: Some(2), ..none }),
        ),
    ];
    let others = [
        ("NVRM: GPU 0000:3b:00.0: GPU has fallen off the bus.", second(gpu(79, none))),
        ("NVRM: GPU at 0000:3b:00.0 has fallen off the bus.", second(gpu(79, none))),
        (
            r"NVRM: The NVIDIA GPU 0000:3b:00.0\x0aNVRM: (PCI ID: 10de:2330) installed in this system has\x0aNVRM: fallen off the bus and is not responding to commands.",
            second(gpu(79, none)),
        ),
        ("NVRM: GPU 0000:3b:00.0: RmInitAdapter failed! (0x62:0x40:1860)", gpu(Xid::FAILED_TO_START.0, none)),
        ("nvidia-nvswitch2: SXid (PCI:0000:3b:00.0): 20034, Fatal, Link 30 LTSSM Fault Up", switch(20034, true)),
        ("nvidia-nvswitch12: SXid (PCI:0000:3b:00.0): 22013, Non-fatal, an interrupt", switch(22013, false)),
    ];
    let xids = xids.map(|(text, expected)| (format!("NVRM: Xid ({text}"), expected));
    for (text, expected) in xids.into_iter().chain(others.map(|(text, expected)| (text.into(), expected))) {
        assert_eq!(lines_of([&text]), [expected], "{text}");
    }
}

#[test]
fn every_shape_of_amds_and_intels_lines() {
    let none = XidDetails::default();
    let (amd, intel, job) = (Device::Amd(Some(address())), Device::Intel(address()), named(77, b"my job"));
    let cases: [(&str, &[&str], Vec<LogLine>); _] = [
        (
            "amdgpu 0000:3b:00.0: amdgpu: ",
            &[
                "[gfxhub0] no-retry page fault (src_id:0 ring:24 vmid:8 pasid:3, for process my job pid 77 thread t pid 78)",
            ],
            vec![line(amd, 31, job)],
        ),
        (
            "amdgpu 0000:3b:00.0: amdgpu: ",
            &["[gfxhub] page fault (src_id:0 ring:24 vmid:8 pasid:3)", " in process my job pid 77 thread t pid 78"],
            vec![line(amd, 31, none), second(line(amd, 31, job))],
        ),
        (
            "amdgpu 0000:3b:00.0: ",
            &[
                "ring comp_1.0.0 timeout, signaled seq=5, emitted seq=7",
                " Process my job pid 77 thread t pid 78",
                "Ring comp_1.0.0 reset succeeded",
                " Process other pid 99 thread t pid 99",
                "GPU Recovery Failed: -110",
            ],
            vec![line(amd, 0, none), second(line(amd, 0, job)), line(amd, Xid::RECOVERY_FAILED.0, none)],
        ),
        (
            "[drm:amdgpu_job_timedout [amdgpu]] *ERROR* ",
            &[
                "ring gfx timeout, signaled seq=5, emitted seq=7",
                "Process information: process my job pid 77 thread t pid 78",
            ],
            vec![line(Device::Amd(None), 0, none), second(line(Device::Amd(None), 0, job))],
        ),
        ("i915 0000:3b:00.0: [drm] ", &["GPU HANG: ecode 12:1:85dffffb, in my job [77]"], vec![line(intel, 0, job)]),
        ("i915 0000:3b:00.0: ", &["GPU HANG: ecode 12:0:00000000"], vec![line(intel, 0, none)]),
        (
            "xe 0000:3b:00.0: [drm] Tile0: GT0: ",
            &["Timedout job: seqno=4, lrc_seqno=4, guc_id=2, flags=0x0 in my job [77]"],
            vec![line(intel, 0, job)],
        ),
        (
            "xe 0000:3b:00.0: [drm] GT1: ",
            &["Timedout job: seqno=4, guc_id=0, flags=0x73 in no process [-1]"],
            vec![line(intel, 0, none)],
        ),
        (
            "xe 0000:3b:00.0: [drm] GT0: ",
            &["Fault response: Unsuccessful -ENOENT", "Engine memory CAT error [18]: class=ccs"],
            vec![line(intel, 31, none), second(line(intel, 31, none))],
        ),
    ];
    for (prefix, messages, expected) in cases {
        assert_eq!(lines_of(messages.iter().map(|message| format!("{prefix}{message}"))), expected, "{messages:?}");
    }
}

#[test]
fn lines_that_only_look_like_errors_are_none() {
    let texts = [
        "NVRM: GPU at PCI:0000:3b:00: GPU-00000000-0000-0000-0000-000000000000",
        r"NVRM: The NVIDIA GPU 0000:3b:00.0 (PCI ID: 10de:2330)\x0aNVRM: installed in this system is not supported",
        "nvidia-nvswitch2: SXid (PCI:0000:3b:00.0): 20034, Severity 1 Engine instance 30 Sub-engine instance 00",
        "nvidia-nvswitch2: SXid (PCI:0000:3b:00.0): 20034, Data {0x1, 0x2}",
        "nvidia-nvswitch2: SXid (PCI:0000:3b:00.0): 11012, Correctable, Link 3 a single bit",
        "audit: name=\"NVRM: Xid (PCI:0000:3b:00): 79, GPU has fallen off the bus.\"",
        "amdgpu 0000:3b:00.0: amdgpu: ring gfx_0.0.0 uses VM inv eng 0 on hub 0",
    ];
    assert_eq!(lines_of(texts), []);
}

/// Up to 15 bytes, made of the phrases that the parsers look for.
fn hostile_name(random: &mut fastrand::Rng) -> Vec<u8> {
    let phrases = "NVRM: Xid (PCI:|NVRM: |GPU HANG: ecode|, |): |79| Fatal |XC |i |Link | (0x| pid 1 thread | pid 1 | [1]| in \
                   |pid=1| to 0x1 |\n|\\x41|\u{e9}| process |Xid 13|;";
    let phrases: Vec<&str> = phrases.split('|').collect();
    let mut name: Vec<u8> = (0..random.usize(1..6)).flat_map(|_| random.choice(&phrases).unwrap().bytes()).collect();
    name.truncate(15);
    name
}

fn escaped(bytes: &[u8]) -> String {
    let spell = |&byte: &u8| match byte {
        b' '..=b'~' if byte != b'\\' => char::from(byte).to_string(),
        _ => format!("\\x{byte:02x}"),
    };
    bytes.iter().map(spell).collect()
}

#[test]
fn no_name_forges_an_error_or_moves_the_blame() {
    for seed in 0..SEEDS {
        let mut random = fastrand::Rng::with_seed(seed);
        let [name, thread] = [(); 2].map(|()| escaped(&hostile_name(&mut random)));
        let harmless = [
            format!("{name}[77]: segfault at 0 ip 0 sp 0 error 4 in {thread}[1+2]"),
            format!("i915 0000:3b:00.0: [drm] {name}[77] context reset due to GPU hang"),
        ];
        assert_eq!(lines_of(&harmless), [], "{harmless:?}");
        for (text, xid) in [
            (
                format!("NVRM: Xid (PCI:0000:3b:00): 145, pid=77, name={name}, UNIT Nonfatal XC0 i0 Link 1 (0x1 0x0)"),
                145,
            ),
            (format!("NVRM: Xid (PCI:0000:3b:00): 145, pid=77, name={name}, Link 1 (0x1 0x0)"), 145),
            (format!("NVRM: Xid (PCI:0000:3b:00): 154, pid=77, name={name}, unknown words"), 154),
            (format!("NVRM: Xid (PCI:0000:3b:00): 45, pid=77, name={name}, Ch 00000001"), 45),
            (format!("i915 0000:3b:00.0: [drm] GPU HANG: ecode 12:1:0, in {name} [77]"), 0),
            (
                format!(
                    "amdgpu 0000:3b:00.0: [mmhub] page fault (src_id:0, for process {name} pid 77 thread {thread} pid 78)"
                ),
                31,
            ),
        ] {
            let [LogLine { xid: Xid(found), details, .. }] = lines_of([&text])[..] else { panic!("{text}") };
            assert_eq!((found, XidDetails { process: None, ..details }), (xid, XidDetails::default()), "{text}");
            assert!(details.process.map_or(text.starts_with("amdgpu"), |process| process.pid == Pid(77)), "{text}");
        }
    }
}

#[test]
fn a_name_comes_back_as_the_process_had_it() {
    for seed in 0..SEEDS {
        let mut random = fastrand::Rng::with_seed(seed);
        let name: Vec<u8> = (0..random.usize(..16)).map(|_| random.u8(1..)).collect();
        let text = format!("NVRM: Xid (PCI:0000:3b:00): 31, pid=77, name={}, Ch 1", escaped(&name));
        assert_eq!(lines_of([&text])[0].details, named(77, &name), "{text}");
    }
}

#[test]
fn only_the_kernels_facility_counts() {
    for priority in 0..2048 {
        let mut collector = Collector::default();
        collector.add(format!("{priority},1,5,c,caller=T1;NVRM: Xid (PCI:0000:3b:00): 79, gone").as_bytes(), Age::New);
        assert_eq!(collector.errors.len(), usize::from(priority < 8));
    }
}

#[test]
fn damaged_records_give_no_panic_and_no_growth() {
    let records = [
        "4,1,5,-;NVRM: Xid (PCI:0000:3b:00 GPU-I:01): 149, pid=7, name=\\x41, U Fatal XC0 i0 Link 1 (0x1 0x0)",
        "4,18446744073709551615,5,-;NVRM: Xid (PCI:0000:3b:00): 154, GPU recovery action changed from 0x0 (A) to 0x1 (B)",
        "3,2,5,-;NVRM: GPU 0000:3b:00.0: GPU has fallen off the bus.",
        "3,3,5,-;nvidia-nvswitch0: SXid (PCI:0000:3b:00.0): 12020, Fatal, Link 1",
        "3,4,5,-;amdgpu 0000:3b:00.0: amdgpu: [gfxhub] page fault (src_id:0, for process a pid 7 thread b pid 8)",
        "3,5,5,-;xe 0000:3b:00.0: [drm] GT0: Timedout job: seqno=4 in a [7]",
    ];
    let (mut random, mut collector) = (fastrand::Rng::with_seed(1), Collector::default());
    for _ in 0..20 * SEEDS {
        let mut bytes = Vec::from(random.choice(records).unwrap());
        for _ in 0..random.usize(1..4) {
            let start = random.usize(..=bytes.len());
            let end = (start + random.usize(..4)).min(bytes.len());
            bytes.splice(start..end, (0..random.usize(..3)).map(|_| random.choice(*b"019f ,:)\\x\xc3\xa9").unwrap()));
        }
        collector.next_sequence = None;
        collector.add(&bytes, Age::New);
    }
    assert!((100..=512).contains(&collector.errors.len()));
}

#[test]
fn a_storm_is_counted_whole_however_its_bytes_are_cut() {
    for seed in 0..20 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut file = tempfile::NamedTempFile::new().unwrap();
        let mut log = KernelLog::open(file.path());
        let record = |sequence| {
            let padding = if sequence % 100 == 0 {
                "x".repeat(9000) + "4,0,5,-;NVRM: Xid (PCI:0000:3b:00): 79,\n"
            } else {
                " A=b\n".into()
            };
            format!("4,{sequence},5,-;NVRM: Xid (PCI:0000:3b:00): 13, pid={}, name=a, b\r\n{padding}", 1 + sequence)
        };
        let text: String = (0..1000).map(record).collect();
        for piece in text.as_bytes().chunks(random.usize(50..20_000)) {
            file.write_all(piece).unwrap();
            log.read_news();
        }
        let errors = log.take_facts().errors;
        assert!(errors.len() < 200 && errors.iter().all(|error| error.line.xid == Xid(13)));
        assert_eq!((errors.iter().map(|error| error.count).sum::<u64>(), log.progress().lost), (1000, 0));
    }
}

#[test]
fn a_file_is_followed_when_it_is_truncated_or_replaced() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("log");
    let write = |xid: u32, padding| {
        std::fs::write(&path, format!("4,{xid},5,-;NVRM: Xid (PCI:0000:3b:00): {xid}, {padding}\n")).unwrap()
    };
    write(13, "a long line");
    let mut log = KernelLog::open(&path);
    log.read_news();
    write(31, "");
    log.read_news();
    std::fs::remove_file(&path).unwrap();
    log.read_news();
    write(43, "a long line");
    log.read_news();
    assert_eq!(log.take_facts().errors.iter().map(|error| error.line.xid.0).collect::<Vec<_>>(), [13, 31, 43]);
}
