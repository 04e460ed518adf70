//! The bridge against the vendor's own tool, field by field.

use crate::bridge::{Bridge, Snapshot};
use crate::readings::{self, Field, Owner, Readings};
use crate::{Outcome, child::Child, document::Finding};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

/// A rate needs two looks.
const FEWEST_ROUNDS: usize = 3;
const MOST_ROUNDS: usize = 12;
/// Longer than any comparison, which ends the probe itself.
const PROBE_DURATION: Duration = Duration::from_secs(24 * 3600);

pub trait VendorTool {
    fn name(&self) -> &'static str;
    /// For a tool whose indices are not the bridge's.
    fn learn_indices(&mut self, _: &Snapshot) {}
    fn read(&mut self) -> Outcome<Readings>;
    /// Some of what it printed last, for whoever has to explain a difference without the machine.
    fn evidence(&self) -> String;
}

/// The two sides look at different moments, so a field keeps the greatest verdict of any round.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Verdict {
    #[default]
    Neither,
    BridgeOnly,
    /// It did not match, but there was only one round in which to try, as with a short-lived process.
    SeenOnce,
    Missing,
    Differs,
    Agrees,
}

impl Verdict {
    fn word(self) -> &'static str {
        match self {
            Self::Neither => "neither",
            Self::BridgeOnly => "bridge-only",
            Self::SeenOnce => "seen-once",
            Self::Missing => "MISSING",
            Self::Differs => "DIFFERS",
            Self::Agrees => "agrees",
        }
    }

    fn is_wrong(self) -> bool {
        matches!(self, Self::Missing | Self::Differs)
    }
}

#[derive(Default)]
struct Row {
    best: Verdict,
    wrong_rounds: usize,
    ours: Option<Value>,
    theirs: Option<Value>,
}

impl Row {
    fn add(&mut self, field: &Field, ours: Option<&Value>, theirs: Option<&Value>) {
        let verdict = match (ours, theirs) {
            (None, None) => Verdict::Neither,
            (Some(_), None) => Verdict::BridgeOnly,
            (None, Some(_)) => Verdict::Missing,
            (Some(ours), Some(theirs)) if field.agrees(ours, theirs) => Verdict::Agrees,
            (Some(_), Some(_)) => Verdict::Differs,
        };
        self.wrong_rounds += usize::from(verdict.is_wrong());
        if verdict >= self.best {
            self.best = verdict;
            self.ours = ours.cloned();
            self.theirs = theirs.cloned();
        }
    }

    fn verdict(&self) -> Verdict {
        if self.best.is_wrong() && self.wrong_rounds == 1 { Verdict::SeenOnce } else { self.best }
    }
}

#[derive(Default)]
pub struct Comparison {
    tool: String,
    rows: BTreeMap<(Owner, &'static str), Row>,
    pub evidence: String,
}

pub fn run(bridge: &Bridge, tools: &mut [Box<dyn VendorTool>]) -> Outcome<Comparison> {
    let patience = bridge.options.patience;
    let mut probe = Child::spawn(&mut bridge.probe(PROBE_DURATION))?;
    let mut snapshot = probe.wait_for(patience, |probe| snapshot_after(probe, 0).filter(Snapshot::has_readings))?;

    let first = Snapshot(snapshot.0.clone());
    let names: Vec<&str> = tools.iter().map(|tool| tool.name()).collect();
    let mut comparison = Comparison { tool: names.join(" and "), ..Comparison::default() };
    for round in 1..=MOST_ROUNDS {
        let mut theirs = Readings::new();
        for tool in tools.iter_mut() {
            tool.learn_indices(&snapshot);
            theirs.extend(tool.read()?);
        }
        let seen = probe.stdout().lines().count();
        snapshot = probe.wait_for(patience, |probe| snapshot_after(probe, seen))?;
        comparison.add_round(&readings::of_bridge(&snapshot, &first), &theirs);
        let evidence: Vec<String> = tools.iter().map(|tool| tool.evidence()).collect();
        comparison.evidence = format!("{}\n\n{}", snapshot.about_gpus(), evidence.join("\n\n"));
        if round >= FEWEST_ROUNDS && !comparison.rows.values().any(|row| row.best.is_wrong()) {
            break;
        }
    }
    Ok(comparison)
}

/// The newest, if there is one after that many.
fn snapshot_after(probe: &Child, seen: usize) -> Option<Snapshot> {
    Snapshot::parse(probe.stdout().lines().skip(seen).last()?)
}

impl Comparison {
    fn add_round(&mut self, ours: &Readings, theirs: &Readings) {
        let owners: BTreeSet<Owner> = ours.keys().chain(theirs.keys()).map(|(owner, _)| *owner).collect();
        for owner in owners {
            for field in owner.fields() {
                let key = (owner, field.name);
                self.rows.entry(key).or_default().add(field, ours.get(&key), theirs.get(&key));
            }
        }
    }

    fn count(&self, verdict: Verdict) -> usize {
        self.rows.values().filter(|row| row.verdict() == verdict).count()
    }

    pub fn agrees(&self) -> bool {
        self.count(Verdict::Agrees) > 0 && !self.rows.values().any(|row| row.verdict().is_wrong())
    }

    pub fn finding(&self) -> Finding {
        let mut details = format!("{:11}  {:40}  {:26}  {}\n", "verdict", "field", "bridge", self.tool);
        for ((owner, field), row) in &self.rows {
            let [ours, theirs] =
                [&row.ours, &row.theirs].map(|value| value.as_ref().map_or("-".into(), Value::to_string));
            details +=
                &format!("{:11}  {:40}  {ours:26}  {theirs}\n", row.verdict().word(), format!("{owner} {field}"));
        }
        let [agree, differ, missing] =
            [Verdict::Agrees, Verdict::Differs, Verdict::Missing].map(|verdict| self.count(verdict));
        let summary = format!(
            "{}: {agree} agree with {}, {differ} differ, {missing} missing, {} not compared",
            if self.agrees() { "PASSED" } else { "FAILED" },
            self.tool,
            self.rows.len() - agree - differ - missing
        );
        Finding { summary, details }
    }
}

#[test]
fn a_mismatch_counts_if_it_is_seen_twice_and_never_mended() {
    let verdict_after = |rounds: &[(Option<u64>, Option<u64>)]| {
        let field = Owner::Gpu(0).fields().iter().find(|field| field.name == "minor").unwrap();
        let mut row = Row::default();
        for (ours, theirs) in rounds {
            row.add(field, ours.map(Value::from).as_ref(), theirs.map(Value::from).as_ref());
        }
        row.verdict().word()
    };
    assert_eq!(verdict_after(&[(None, Some(1)), (None, None)]), "seen-once");
    assert_eq!(verdict_after(&[(None, Some(0)), (None, Some(0))]), "MISSING");
    assert_eq!(verdict_after(&[(Some(2), Some(1)), (Some(2), Some(1)), (Some(2), None)]), "DIFFERS");
    assert_eq!(verdict_after(&[(Some(2), Some(1)), (Some(2), Some(2)), (Some(3), Some(2))]), "agrees");
}
