//! Seeded property tests of the two parsers.

use super::amd::table::{self, Table, Unusable};
use super::clients::fdinfo;
use super::sensors::*;
use fastrand::Rng;

const FDINFO: &str = "pos:\t0\ndrm-driver:\txe\ndrm-client-id:\t71\ndrm-pdev:\t0000:2b:00.0\n\
    drm-total-vram0:\t900 MiB\ndrm-resident-vram0:\t12345 KiB\ndrm-resident-gtt:\t8192\n\
    drm-cycles-ccs:\t600\ndrm-total-cycles-ccs:\t7000\ndrm-engine-capacity-ccs:\t4\ndrm-engine-video:\t55 ns\n";

/// Mostly bytes that make small numbers, so that many fields are possible and some are not.
fn random_bytes(random: &mut Rng, length: usize) -> Vec<u8> {
    (0..length).map(|_| [0, 0, 0, 0xff, random.u8(..64), random.u8(..)][random.usize(..6)]).collect()
}

fn random_table(random: &mut Rng) -> Vec<u8> {
    let revision = random.u8(3..=9);
    let mut bytes = vec![0, 0, 1, revision];
    if revision == 9 {
        let count = random.u32(..40);
        bytes.extend(count.to_le_bytes());
        for _ in 0..count {
            let (kind, id, values) = (random.u64(..8), random.u64(..48), random.u64(..9));
            bytes.extend((kind << 20 | id << 10 | values).to_le_bytes());
            bytes.extend(random_bytes(random, (values << (kind / 2)) as usize));
        }
    } else {
        let length = random.usize(360..4000);
        bytes.extend(random_bytes(random, length));
    }
    let size = bytes.len() as u16;
    bytes[..2].copy_from_slice(&size.to_le_bytes());
    bytes
}

fn damage(random: &mut Rng, bytes: &mut Vec<u8>) {
    for _ in 0..random.usize(1..6) {
        let near_the_start = random.usize(..bytes.len().min(24));
        let place = if random.bool() { near_the_start } else { random.usize(..bytes.len()) };
        match random.u8(..3) {
            0 => bytes[place] = random.u8(..),
            1 => bytes.insert(place, random.u8(..)),
            _ => drop(bytes.splice(place..place, vec![b'9'; random.usize(..30)])),
        }
    }
}

fn assert_possible(table: &Table) {
    let dies = table.die_pct.map(|die| die.map(u64::from));
    assert!([table.gfx_pct, table.memory_pct, table.video_pct].iter().chain(&dies).all(|&share| share <= Some(100)));
    assert!(table.celsius <= Some(MOST_CELSIUS) && table.watts <= Some(MOST_WATTS));
    assert!(table.gfx_mhz.max(table.memory_mhz) <= Some(MOST_MHZ));
    assert_eq!(table.throttle_reasons.unwrap_or(0) & !(POWER_CAP | SW_THERMAL | HW_THERMAL), 0);
}

#[test]
fn a_table_is_possible_or_refused_whatever_is_done_to_it() {
    let mut with_load = 0;
    for seed in 0..4000 {
        let random = &mut Rng::with_seed(seed);
        let mut bytes = random_table(random);
        let whole = table::parse(&bytes).unwrap();
        assert_possible(&whole);
        with_load += usize::from(whole.gfx_pct.is_some());

        assert_eq!(table::parse(&bytes[..random.usize(..bytes.len())]), Err(Unusable::Malformed), "seed {seed}");
        assert_eq!(table::parse(&[bytes.clone(), random_bytes(random, 5000)].concat()), Ok(whole), "seed {seed}");
        let unknown = [&bytes[..3], &[random.u8(10..)], &bytes[4..]].concat();
        assert_eq!(table::parse(&unknown), Err(Unusable::UnknownVersion), "seed {seed}");

        let mut shrunk = bytes.clone();
        shrunk[..2].copy_from_slice(&random.u16(..bytes.len() as u16).to_le_bytes());
        damage(random, &mut bytes);
        for table in [bytes, shrunk, random_bytes(random, 600)].iter().flat_map(|bytes| table::parse(bytes)) {
            assert_possible(&table);
        }
    }
    assert!(with_load > 1000, "the tables say something");
}

#[test]
fn fdinfo_that_is_cut_short_never_gives_another_figure() {
    let whole = fdinfo::parse(FDINFO.as_bytes()).unwrap();
    assert_eq!((whole.client_id, whole.device_bytes, whole.host_bytes), (Some(71), Some(12345 << 10), Some(8192)));
    for part in (0..FDINFO.len()).filter_map(|length| fdinfo::parse(&FDINFO.as_bytes()[..length])) {
        assert!([None, whole.device_bytes].contains(&part.device_bytes));
        assert!([None, whole.client_id].contains(&part.client_id));
    }
}

#[test]
fn damaged_fdinfo_is_possible_or_refused() {
    let mut refused = 0;
    for seed in 0..20_000 {
        let random = &mut Rng::with_seed(seed);
        let mut bytes = FDINFO.repeat(random.usize(1..3)).into_bytes();
        damage(random, &mut bytes);
        let garbage = [random_bytes(random, 200), vec![b'\n']].concat();
        assert_eq!(fdinfo::parse(&garbage), Some(fdinfo::Usage::default()));
        let Some(usage) = fdinfo::parse(&bytes) else {
            refused += 1;
            continue;
        };
        assert!(usage.device_bytes.max(usage.host_bytes) <= Some(MOST_BYTES), "seed {seed}");
        assert!(usage.engines.iter().flatten().all(|engine| engine.capacity != Some(0)), "seed {seed}");
    }
    assert!((2000..18_000).contains(&refused), "{refused} were refused");
}
