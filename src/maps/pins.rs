//! Keeps the maps' names in the pin directory pointing at maps that the daemon writes.

use super::directory::{self, Claim, Idle, Inode, Refusal};
use super::{Access, Btf, MapSet, RawMap, ReaderGroup, privilege, readers};
use crate::schema::spec::{self, Spec};
use crate::support::problem::Problem;
use std::path::{Path, PathBuf};
use std::{fs, io};

/// None if nothing is pinned under the map's name.
fn open_pin(directory: &Path, spec: &Spec, access: Access) -> Result<Option<RawMap>, Problem> {
    let pin = directory.join(spec.name);
    let incompatible = |found: &str| {
        let pin = pin.display();
        Problem::new(
            format!("{pin} is incompatible: expected a map ({}), found {found}", spec.shape),
            format!("stop whatever made it and remove it (rm {pin}), or use another --pin-dir"),
        )
    };
    match RawMap::open(&pin, access) {
        Ok(map) if map.shape() == spec.shape => Ok(Some(map)),
        Ok(map) => Err(incompatible(&format!("one ({})", map.shape()))),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) if error.kind() == io::ErrorKind::InvalidData || pin.is_dir() => Err(incompatible("no map")),
        Err(error) => Err(privilege::explain(&format!("open {}", pin.display()), &error)),
    }
}

/// None if the map is not pinned there.
pub fn open_for_writing(directory: &Path, spec: &Spec) -> Result<Option<RawMap>, Problem> {
    open_pin(directory, spec, Access::ReadWrite)
}

/// Whichever of the maps are pinned there, read-only.
pub fn open_pinned(directory: &Path) -> Result<MapSet, Problem> {
    let mut maps = MapSet::default();
    for spec in spec::ALL {
        if let Some(map) = open_pin(directory, spec, Access::ReadOnly)? {
            maps.insert(spec, map);
        }
    }
    Ok(maps)
}

pub fn create_map(spec: &Spec, btf: &mut Option<Btf>) -> Result<RawMap, Problem> {
    let create = |btf: &mut Option<Btf>| {
        let loaded = btf.take().map_or_else(Btf::load, Ok)?;
        RawMap::create(spec, btf.insert(loaded))
    };
    privilege::raise_memlock_limit();
    create(btf).map_err(|error| privilege::explain(&format!("create the BPF map {}", spec.name), &error))
}

pub struct Pins {
    directory: PathBuf,
    readers: Option<ReaderGroup>,
    claim: Option<Claim>,
    is_locked: bool,
    maps: MapSet,
    pins: [Pin; spec::ALL.len()],
    /// Once set, nothing is pinned again, even by a poll thread that comes back from the driver.
    closed: bool,
}

struct Pin {
    spec: &'static Spec,
    path: PathBuf,
    /// While the path has this inode, it is known to be ours.
    inode: Option<Inode>,
    /// `establish` found nothing pinned here.
    was_missing: bool,
}

impl Pins {
    /// Touches nothing yet. `inherited` maps are pinned in preference to new ones.
    pub fn new(directory: &Path, inherited: MapSet, readers: Option<ReaderGroup>) -> Self {
        let pins = spec::ALL.map(|spec| Pin { spec, path: directory.join(spec.name), inode: None, was_missing: false });
        Self {
            directory: directory.to_owned(),
            readers,
            claim: None,
            is_locked: false,
            maps: inherited,
            pins,
            closed: false,
        }
    }

    pub fn maps(&self) -> &MapSet {
        &self.maps
    }

    pub fn claim(&mut self) -> Result<(), Refusal> {
        if !self.closed && !self.claim.as_ref().is_some_and(|claim| claim.still_holds(&self.directory)) {
            self.claim = Some(Claim::take(&self.directory)?);
        }
        self.is_locked = self.claim.as_mut().is_some_and(Claim::lock);
        Ok(())
    }

    pub fn is_locked(&self) -> bool {
        self.is_locked
    }

    pub fn mark_idle(&mut self, idle: Option<Idle>) {
        if let Some(claim) = &mut self.claim {
            claim.mark_idle(idle);
        }
    }

    /// Adopts or creates every map and pins it. Returns how many were adopted.
    pub fn establish(&mut self) -> Result<usize, Problem> {
        self.claim()?;
        if let Some(warning) = self.readers.as_ref().and_then(|_| privilege::trouble_for_readers()) {
            log::warn!("{warning}");
        }
        for pin in &mut self.pins {
            match open_pin(&self.directory, pin.spec, Access::ReadWrite)? {
                Some(map) => self.maps.insert(pin.spec, map),
                None => pin.was_missing = true,
            }
        }
        let (mut adopted, mut btf) = (0, None);
        for spec in spec::ALL {
            match self.maps.newest(spec) {
                Some(_) => adopted += 1,
                None => self.maps.insert(spec, create_map(spec, &mut btf)?),
            }
        }
        self.repair().1.map_or(Ok(adopted), Err)
    }

    /// Puts back pins that were deleted, and takes on maps that were pinned in their place. Returns how many pins had
    /// changed, and the problem with one that could not be mended.
    pub fn repair(&mut self) -> (usize, Option<Problem>) {
        if let Err(refusal) = self.claim() {
            return (0, Some(refusal.into()));
        }
        let (mut mended, mut problem) = (0, None);
        for pin in self.pins.iter_mut().filter(|_| !self.closed) {
            if !pin.is_untouched() {
                match pin.mend(&self.directory, &mut self.maps, self.readers.as_ref()) {
                    Ok(()) => mended += 1,
                    Err(found) => problem = Some(found),
                }
            }
        }
        (mended, problem)
    }

    /// Gives up the directory for good.
    pub fn close(&mut self, keep_pins: bool) {
        let is_ours = self.claim.as_ref().is_some_and(|claim| claim.still_holds(&self.directory));
        if is_ours && !keep_pins {
            for pin in &self.pins {
                pin.remove_if_ours(&self.directory, &self.maps);
            }
        }
        self.claim = None;
        self.closed = true;
    }

    /// For a start that failed: leaves the directory as it was found.
    pub fn abandon(&mut self) {
        for pin in self.pins.iter().filter(|pin| pin.was_missing) {
            pin.remove_if_ours(&self.directory, &self.maps);
        }
        if let Some(claim) = &self.claim {
            claim.undo_creation();
        }
        self.close(true);
    }
}

impl Pin {
    fn is_untouched(&self) -> bool {
        self.inode.is_some() && self.inode == directory::inode(&self.path)
    }

    fn remove_if_ours(&self, directory: &Path, maps: &MapSet) {
        let has_our_map = || {
            let pinned = open_pin(directory, self.spec, Access::ReadOnly).ok().flatten();
            pinned.is_some_and(|pinned| maps.named(self.spec).any(|ours| ours.id() == pinned.id()))
        };
        if (self.is_untouched() || has_our_map())
            && let Err(error) = fs::remove_file(&self.path)
        {
            log::warn!("cannot remove {}: {error}; remove it by hand", self.path.display());
        }
    }

    /// Pins our newest map. If something is pinned there already, that is taken on instead.
    fn mend(&mut self, directory: &Path, maps: &mut MapSet, group: Option<&ReaderGroup>) -> Result<(), Problem> {
        let pinned = maps.newest(self.spec).map(|map| map.pin(&self.path));
        let inode = directory::inode(&self.path);
        match pinned {
            Some(Ok(())) => {}
            Some(Err(error)) if error.kind() != io::ErrorKind::AlreadyExists => {
                return Err(privilege::explain(&format!("pin {}", self.path.display()), &error));
            }
            _ => match open_pin(directory, self.spec, Access::ReadWrite)? {
                Some(map) => maps.insert(self.spec, map),
                // Gone again; the next repair will see.
                None => return Ok(()),
            },
        }
        match group {
            Some(group) => group.admit(directory, &self.path)?,
            None => readers::withdraw(&self.path),
        }
        self.inode = inode;
        Ok(())
    }
}
