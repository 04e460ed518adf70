//! What the keys do.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Page {
    #[default]
    Overview,
    Gpus,
    Processes,
    Workloads,
    Events,
}

impl Page {
    /// Each is chosen by the first letter of its name, or by its number.
    pub const ALL: [(Self, &str); 5] = [
        (Self::Overview, "overview"),
        (Self::Gpus, "gpus"),
        (Self::Processes, "processes"),
        (Self::Workloads, "workloads"),
        (Self::Events, "events"),
    ];

    pub fn turned(self, by: isize) -> Self {
        Self::ALL[(self as isize + by).rem_euclid(Self::ALL.len() as isize) as usize].0
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Key {
    Quit,
    Show(Page),
    Turn(isize),
    ScrollLines(isize),
    ScrollScreens(isize),
}

const FAR: isize = 1 << 20;

/// Others are ignored.
pub fn parse(mut input: &[u8]) -> Vec<Key> {
    let mut keys = Vec::new();
    while !input.is_empty() {
        let length = match input {
            [0x1b, b'[' | b'O', rest @ ..] => 3 + rest.iter().take_while(|&&byte| byte < b'@').count(),
            _ => 1,
        };
        let (sequence, rest) = input.split_at(length.min(input.len()));
        keys.extend(meaning(sequence));
        input = rest;
    }
    keys
}

fn meaning(sequence: &[u8]) -> Option<Key> {
    Some(match sequence {
        b"q" => Key::Quit,
        b"\t" | [0x1b, _, b'C'] => Key::Turn(1),
        [0x1b, _, b'D' | b'Z'] => Key::Turn(-1),
        b"j" | [0x1b, _, b'B'] => Key::ScrollLines(1),
        b"k" | [0x1b, _, b'A'] => Key::ScrollLines(-1),
        b" " | b"\x1b[6~" => Key::ScrollScreens(1),
        b"b" | b"\x1b[5~" => Key::ScrollScreens(-1),
        [0x1b, _, b'H'] | b"\x1b[1~" => Key::ScrollLines(-FAR),
        [0x1b, _, b'F'] | b"\x1b[4~" => Key::ScrollLines(FAR),
        &[digit @ b'1'..=b'9'] => Key::Show(Page::ALL.get(usize::from(digit - b'1'))?.0),
        _ => Key::Show(Page::ALL.iter().find(|(_, name)| &name.as_bytes()[..1] == sequence)?.0),
    })
}

#[test]
fn several_keys_can_come_at_once_and_unknown_ones_do_nothing() {
    let keys = [Key::ScrollLines(1), Key::Show(Page::Events), Key::ScrollScreens(1), Key::ScrollLines(-1), Key::Quit];
    assert_eq!(parse(b"\x1b[Be\x1b[1;5q\x1b[6~x\x1bOAq\x1b["), keys);
}
