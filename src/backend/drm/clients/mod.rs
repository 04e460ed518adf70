//! One card's clients, from the fdinfo of the descriptors that the sweep has found.

pub mod fdinfo;
mod holders;
mod sweep;

pub use holders::Holders;
pub use sweep::Sweep;

use super::card_files::CardFiles;
use super::cards::Driver;
use super::history::History;
use crate::model::{InstanceId, Load, Pid};
use crate::support::clock::{self, SECOND};
use crate::support::lock;
use fdinfo::{COMPUTE, DECODE, ENCODE, ENGINE_KINDS, Engine, GRAPHICS, Usage, VIDEO};
use holders::Holder;

/// Of each kind of engine, in hundredths of a percent.
type Shares = [u64; ENGINE_KINDS];

/// An open file of the driver's. `dup`, `fork` and passing it on give it more holders, and it counts for the oldest.
#[derive(Clone, Copy)]
pub struct Client {
    holder: Holder,
    pub instance: Option<InstanceId>,
    usage: Usage,
    read_at_ns: u64,
    pub memory: Option<u64>,
    shares: Option<Shares>,
}

impl Client {
    pub fn pid(&self) -> Pid {
        self.holder.pid
    }

    pub fn has_used_an_engine(&self) -> bool {
        self.usage.engines.is_some_and(|engines| engines.iter().any(|engine| engine.busy > 0))
    }

    fn is_same_as(&self, other: &Self) -> bool {
        match (self.usage.client_id, other.usage.client_id) {
            (None, None) => (self.holder.pid, self.holder.fd) == (other.holder.pid, other.holder.fd),
            (ours, theirs) => ours == theirs,
        }
    }

    /// A counter can fall for a while, and its higher value then stands.
    fn measure_since(&mut self, earlier: &Self) -> Option<Shares> {
        let (mut shares, mut is_possible) = ([0; _], true);
        let engines = self.usage.engines.as_mut()?.iter_mut().zip(earlier.usage.engines?);
        for (share, (engine, before)) in shares.iter_mut().zip(engines) {
            engine.busy = engine.busy.max(before.busy);
            let measured = share_of(engine, &before, self.read_at_ns - earlier.read_at_ns);
            is_possible &= measured.is_some();
            *share = measured.unwrap_or(0);
        }
        is_possible.then_some(shares)
    }
}

fn share_of(engine: &Engine, before: &Engine, elapsed_ns: u64) -> Option<u64> {
    // amdgpu adds up its rings, and books a job when it ends. Far more than that explains is a counter that jumped.
    const MOST: u128 = 64 * 10_000;
    let elapsed = match (engine.elapsed, before.elapsed) {
        (Some(cycles), Some(earlier)) => cycles.checked_sub(earlier)?,
        (None, None) => elapsed_ns,
        _ => return None,
    };
    let available = u128::from(elapsed) * u128::from(engine.capacity.unwrap_or(1));
    let busy = u128::from(engine.busy - before.busy) * 10_000;
    let share = (available > 0).then(|| busy.div_ceil(available))?;
    (share <= MOST).then_some(share as u64)
}

/// What these clients do together, if that is known of each. Any work at all is at least 1%.
pub fn load_of(clients: &[Client]) -> Option<Load> {
    let mut sums: Shares = [0; _];
    for client in clients {
        for (sum, share) in sums.iter_mut().zip(client.shares?) {
            *sum += share;
        }
    }
    let busier = |one: usize, other: usize| sums[one].max(sums[other]).div_ceil(100).min(100) as u8;
    Some(Load {
        sm: busier(GRAPHICS, COMPUTE),
        memory: 0,
        encoder: busier(ENCODE, VIDEO),
        decoder: busier(DECODE, VIDEO),
    })
}

#[derive(Default)]
pub struct Clients {
    /// Sorted by PID and instance.
    list: Vec<Client>,
    pub read_at_ns: u64,
}

/// How a card's clients are to be read just now.
pub struct ClientReadOptions<'a> {
    pub files: &'a CardFiles,
    /// The minors of the card's nodes, each with its partition.
    pub minors: &'a [(u32, Option<InstanceId>)],
    pub is_apu: Option<bool>,
    pub is_left_alone: bool,
}

impl Clients {
    /// Empty if they have not been read lately.
    pub fn current(&self, interval_ns: u64) -> &[Client] {
        let lifetime_ns = interval_ns.saturating_mul(2).max(SECOND);
        if clock::boot_ns() - self.read_at_ns <= lifetime_ns { &self.list } else { &[] }
    }

    pub fn refresh(&mut self, holders: &Holders, options: &ClientReadOptions<'_>, history: &History) {
        let instance_of =
            |holder: &Holder| options.minors.iter().find(|node| node.0 == holder.minor).map(|node| node.1);
        // Copied, because a read of fdinfo can wait for the GPU.
        let own: Vec<Holder> =
            lock(&holders.list).iter().copied().filter(|holder| instance_of(holder).is_some()).collect();
        let previous = std::mem::take(&mut self.list);
        self.read_at_ns = clock::boot_ns();
        for holder in own.iter().filter(|holder| holders.still_holds(holder)) {
            let instance = instance_of(holder).flatten();
            let Some(client) = read(holders, *holder, instance, &previous, options, history) else { continue };
            let seniority = |client: &Client| (client.holder.started_at_ns, client.holder.pid);
            let older = self.list.extract_if(.., |other| other.is_same_as(&client)).next();
            let oldest = older.filter(|other| seniority(other) <= seniority(&client)).unwrap_or(client);
            let place = |client: &Client| (client.pid(), client.instance);
            self.list.insert(self.list.partition_point(|other| place(other) <= place(&oldest)), oldest);
        }
    }
}

/// None if the descriptor has been closed, or does not count.
fn read(
    holders: &Holders,
    holder: Holder,
    instance: Option<InstanceId>,
    previous: &[Client],
    options: &ClientReadOptions<'_>,
    history: &History,
) -> Option<Client> {
    let card = options.files.card;
    let read_at_ns = clock::boot_ns();
    let mut client = Client { holder, instance, usage: Usage::default(), read_at_ns, memory: None, shares: None };
    // On xe, reading fdinfo wakes the GPU. Who is a client stays known, but not what it has.
    if card.driver == Driver::Xe && (options.is_left_alone || options.files.require_awake().is_err()) {
        return previous
            .iter()
            .find(|known| (known.holder.pid, known.holder.fd) == (holder.pid, holder.fd))
            .and(Some(client));
    }
    let mut buffer = [0; 8192];
    let usage = match holders.proc.read(&format!("{}/fdinfo/{}", holder.pid, holder.fd), &mut buffer) {
        Ok(file) => fdinfo::parse(file),
        Err(error) if error.raw_os_error() == Some(libc::EFBIG) => None,
        Err(_) => return None,
    };
    if usage.is_none() {
        history.warn_once(card.address, "a client's fdinfo is malformed, so its memory and load are left out");
    }
    client.usage = usage.unwrap_or_default();
    if client.usage.address.is_some_and(|address| address != card.address) {
        return None;
    }
    let Usage { device_bytes, host_bytes, .. } = client.usage;
    client.memory = match (card.driver, options.is_apu) {
        (Driver::Amdgpu, Some(true)) => device_bytes.map(|bytes| bytes + host_bytes.unwrap_or(0)),
        (Driver::Amdgpu, _) => device_bytes,
        // An integrated GPU has no region of its own.
        _ => device_bytes.or(host_bytes),
    };
    if let Some(earlier) = previous.iter().find(|earlier| earlier.is_same_as(&client)) {
        client.shares = client.measure_since(earlier);
    }
    Some(client)
}
