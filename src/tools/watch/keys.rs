//! What the keys do.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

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

/// None for a key that does nothing.
pub fn meaning(pressed: KeyEvent) -> Option<Key> {
    Some(match pressed.code {
        _ if pressed.modifiers.contains(KeyModifiers::CONTROL) => return None,
        KeyCode::Char('q') => Key::Quit,
        KeyCode::Tab | KeyCode::Right => Key::Turn(1),
        KeyCode::BackTab | KeyCode::Left => Key::Turn(-1),
        KeyCode::Char('j') | KeyCode::Down => Key::ScrollLines(1),
        KeyCode::Char('k') | KeyCode::Up => Key::ScrollLines(-1),
        KeyCode::Char(' ') | KeyCode::PageDown => Key::ScrollScreens(1),
        KeyCode::Char('b') | KeyCode::PageUp => Key::ScrollScreens(-1),
        KeyCode::Home => Key::ScrollLines(-FAR),
        KeyCode::End => Key::ScrollLines(FAR),
        KeyCode::Char(digit @ '1'..='9') => Key::Show(Page::ALL.get(digit as usize - '1' as usize)?.0),
        KeyCode::Char(letter) => Key::Show(Page::ALL.iter().find(|(_, name)| name.starts_with(letter))?.0),
        _ => return None,
    })
}
