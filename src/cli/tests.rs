use super::*;
use crate::support::clock::MILLISECOND;
use fastrand::Rng;
use std::os::unix::ffi::OsStringExt;

fn parsed(line: &str) -> Result<Invocation, String> {
    parse(line.split_whitespace().map(OsString::from))
}

const SAMPLES: [(&str, &[&str]); 9] = [
    ("mode", &["real", "mock", "auto"]),
    ("poll-interval", &["250ms", ".5s", "-5s", "1m30s"]),
    ("pin-dir", &["/a", "/b=c", "-odd", "--"]),
    ("log-level", &["DEBUG", "Warning", "error"]),
    ("host-path", &["/host", "/other"]),
    ("nvml-library-path", &["/x.so", "/y.so"]),
    ("keep-pins", &["1", "t", "T", "true", "True", "TRUE", "0", "f", "F", "false", "False", "FALSE"]),
    ("idle-if-no-gpu", &["true", "false"]),
    ("dump", &["true", "false"]),
];

#[test]
fn every_spelling_means_the_same_and_the_last_one_wins() {
    let mut random = Rng::with_seed(3);
    for _ in 0..3000 {
        let (mut line, mut last) = (String::new(), std::collections::BTreeMap::new());
        for _ in 0..random.usize(..8) {
            let (name, values) = SAMPLES[random.usize(..SAMPLES.len())];
            let value = values[random.usize(..values.len())];
            let dashes = ["-", "--"][random.usize(..2)];
            line += &match (values.contains(&"true"), random.bool()) {
                (true, true) if value == "true" => format!(" {dashes}{name}"),
                (false, true) => format!(" {dashes}{name} {value}"),
                _ => format!(" {dashes}{name}={value}"),
            };
            last.insert(name, value);
        }
        let canonical: String = last.iter().map(|(name, value)| format!(" --{name}={value}")).collect();
        let options = parsed(&line).unwrap();
        assert_eq!(options, parsed(&canonical).unwrap(), "{line}");
        let pin_dir = match options.command {
            Command::Serve(daemon) => {
                let keep_pins = last.get("keep-pins").is_some_and(|value| value.starts_with(['1', 't', 'T']));
                assert_eq!(daemon.keep_pins, keep_pins, "{line}");
                daemon.pin_dir
            }
            Command::Dump(ShowOptions { pin_dir, .. }) => pin_dir,
            other => panic!("{line}: {other:?}"),
        };
        assert_eq!(pin_dir.to_str(), Some(*last.get("pin-dir").unwrap_or(&"/sys/fs/bpf")), "{line}");
    }
}

#[test]
fn noise_gives_sane_options_or_a_message() {
    let mut pieces: Vec<&[u8]> = vec![b"-", b"--", b"=", b"\xff", b"", b"1", b"1ms", b"true", b"/", b"\xc2"];
    pieces.extend(flags::BRIDGE.flags().map(|flag| flag.name.as_bytes()));
    let mut random = Rng::with_seed(4);
    for _ in 0..20_000 {
        let mut word = || (0..random.usize(..5)).flat_map(|_| pieces[random.usize(..pieces.len())]).copied().collect();
        match parse([OsString::from_vec(word()), OsString::from_vec(word())]) {
            Ok(Invocation { command: Command::Serve(daemon), .. }) => assert!(daemon.source.interval_ns >= MILLISECOND),
            Ok(_) => {}
            Err(message) => assert!(message.len() > 10, "{message}"),
        }
    }
}

#[test]
fn intervals_at_the_edges() {
    for (text, milliseconds, warns) in
        [("1ms", 1, false), ("250ms", 250, false), ("251ms", 251, true), ("0", 100, true), ("-1h", 100, true)]
    {
        let Command::Serve(options) = parsed(&format!("-poll-interval {text}")).unwrap().command else { panic!() };
        assert_eq!(
            (options.source.interval_ns, options.warning.is_some()),
            (milliseconds * MILLISECOND, warns),
            "{text}"
        );
    }
}

#[test]
fn mistakes_name_their_remedy() {
    let cases = [
        ("--keep-pins false", "--keep-pins=false"),
        ("--keep-pins=no", "true or false"),
        ("--poll-interval 100", "100ms"),
        ("--poll-interval=999us", "1ms or more"),
        ("--mode", "--mode=MODE"),
        ("--mode=fake", "auto, real, mock"),
        ("--pin_dir=/x", "did you mean --pin-dir"),
        ("--pin-dir=", "/sys/fs/bpf"),
        ("---mode=real", "unknown flag"),
        ("--symlink-nvidia-devs", "--host-path"),
        ("--nvml-library-path=lib.so", "absolute"),
        ("--dump --watch", "choose one"),
        ("--format=json", "add --dump"),
        ("--workloads --format=prometheus", "table, json"),
        ("--watch --format=prometheus", "--output"),
        ("--health --output=x", "add --dump"),
        ("--dump --output=", "name a file"),
        ("--dump --refresh=1s", "add --watch"),
        ("--watch --refresh=0", "10ms or more"),
        ("--mock-pids=12,x", "not a PID"),
        ("--mock-pids=12 --mode=real", "--mode=mock"),
        ("serve", "unexpected argument"),
    ];
    for (line, remedy) in cases {
        let message = parsed(line).unwrap_err();
        assert!(message.contains(remedy), "{line}: {message}");
    }
}
