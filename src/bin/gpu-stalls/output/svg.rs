//! Draws each rank: a curve for each of its GPUs, above a lane for each of its threads that matters.

use super::lanes::{self, Lane};
use super::text;
use crate::cause::Cause;
use crate::report::{Report, gpu_name};
use crate::trace::history::History;
use crate::trace::{Observation, Trace};
use gpu_ebpf_bridge::common::clock::SECOND;
use std::collections::BTreeSet;
use std::ops::Range;

const LEFT: usize = 290;
const COLUMNS: usize = 900;
const WIDTH: usize = LEFT + COLUMNS + 30;
const CHART_HEIGHT: usize = 44;
const LANE_HEIGHT: usize = 16;
const LINE_HEIGHT: usize = 20;

/// By `Cause`, in colours that the colour-blind can tell apart. The last is for `FEEDING`.
const COLOURS: [&str; 9] =
    ["#d55e00", "#e69f00", "#cc79a7", "#0072b2", "#56b4e9", "#f0e442", "#d9ccf0", "#777777", "#b7e0cf"];
const FEEDING: usize = Cause::ALL.len();
const GPU_COLOUR: &str = "#009e73";

struct Picture {
    body: String,
    /// Where the next row begins.
    top: usize,
    span: Range<u64>,
}

pub fn render(trace: &Trace, reports: &[(&Observation, Report)]) -> String {
    let mut picture = Picture { body: String::new(), top: 10, span: trace.started_ns..trace.ended_ns };
    for (seen, report) in reports {
        let groups = lanes::by_rank(report);
        let is_cut = groups.iter().flat_map(|group| &group.lanes).any(|lane| lane.kept_since_ns(&trace.history) > 0);
        picture.heading(report, is_cut);
        let mut undrawn: BTreeSet<_> = seen.gpus.units.keys().collect();
        for group in &groups {
            picture.top += LINE_HEIGHT;
            picture.text(16, picture.top - 6, "font-weight=\"bold\"", &group.title);
            for (unit, log) in seen.gpus.used_by(group.rank.pid).filter(|(unit, _)| undrawn.remove(unit)) {
                picture.gpu_chart(&gpu_name(unit.gpu, unit.instance), &log.samples);
            }
            for lane in &group.lanes {
                picture.lane(&trace.history, lane);
            }
        }
        for unit in undrawn {
            picture.gpu_chart(&gpu_name(unit.gpu, unit.instance), &seen.gpus.units[unit].samples);
        }
        picture.time_axis(trace.started_ns);
    }
    picture.legend();
    let Picture { body, top: height, .. } = picture;
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{WIDTH}\" height=\"{height}\" viewBox=\"0 0 {WIDTH} {height}\" \
         font-family=\"sans-serif\" font-size=\"12\">\n<rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n{body}</svg>\n"
    )
}

/// Control characters are spelled out already. XML also forbids the two that are replaced here.
fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}

impl Picture {
    /// In columns, from 0 to `COLUMNS`.
    fn position(&self, at_ns: u64) -> f64 {
        let length_ns = self.span.end.saturating_sub(self.span.start).max(1);
        at_ns.saturating_sub(self.span.start).min(length_ns) as f64 * COLUMNS as f64 / length_ns as f64
    }

    fn text(&mut self, x: usize, y: usize, attributes: &str, text: &str) {
        self.body += &format!("<text x=\"{x}\" y=\"{y}\" {attributes}>{}</text>\n", escape(text));
    }

    fn label(&mut self, y: usize, text: &str) {
        self.text(LEFT - 8, y, "text-anchor=\"end\"", text);
    }

    fn rectangle(&mut self, x: usize, width: usize, height: usize, colour: &str) {
        let y = self.top;
        self.body += &format!("<rect x=\"{x}\" y=\"{y}\" width=\"{width}\" height=\"{height}\" fill=\"{colour}\"/>\n");
    }

    fn fill(&mut self, outline: &str, colour: &str) {
        if !outline.is_empty() {
            self.body += &format!("<path d=\"{outline}\" fill=\"{colour}\" shape-rendering=\"crispEdges\"/>\n");
        }
    }

    fn heading(&mut self, report: &Report, is_cut: bool) {
        self.top += LINE_HEIGHT;
        self.text(16, self.top, "font-size=\"16\" font-weight=\"bold\"", &text::headline(report));
        let cut = is_cut.then_some("The busiest threads' lanes begin late, because only their latest turns were kept.");
        for line in text::render(report).lines().skip(1).chain(cut) {
            self.top += LINE_HEIGHT - 4;
            self.text(16, self.top, "font-family=\"monospace\" xml:space=\"preserve\"", line);
        }
        self.top += LINE_HEIGHT / 2;
    }

    fn gpu_chart(&mut self, gpu: &str, samples: &[(u64, Option<u8>)]) {
        self.rectangle(LEFT, COLUMNS, CHART_HEIGHT, "#f3f3f3");
        let bottom = self.top + CHART_HEIGHT;
        let last_end_ns = samples.last().map(|&(at_ns, _)| at_ns + SECOND / 10);
        let ends = samples.iter().skip(1).map(|&(at_ns, _)| at_ns).chain(last_end_ns);
        let (mut busy, mut unknown) = (String::new(), String::new());
        for (&(start_ns, busy_pct), end_ns) in samples.iter().zip(ends) {
            let (from, to) = (LEFT as f64 + self.position(start_ns), LEFT as f64 + self.position(end_ns));
            let height = f64::from(busy_pct.unwrap_or(100)) * CHART_HEIGHT as f64 / 100.0;
            let outline = if busy_pct.is_some() { &mut busy } else { &mut unknown };
            *outline += &format!("M{from:.1} {bottom}v-{height:.1}H{to:.1}V{bottom}z");
        }
        self.fill(&busy, GPU_COLOUR);
        self.fill(&unknown, "#cccccc");
        let legend = if unknown.is_empty() { "0 to 100%" } else { "grey: unknown" };
        self.label(self.top + CHART_HEIGHT / 2 + 4, &format!("{gpu} busy ({legend})"));
        self.top = bottom + 4;
    }

    /// Each column is divided among the states in proportion, so that stalls narrower than a column still show.
    fn lane(&mut self, history: &History, lane: &Lane) {
        let mut columns = vec![[0.0; COLOURS.len()]; COLUMNS];
        for slice in lane.slices(history, self.span.clone()) {
            let colour = slice.cause.map_or(FEEDING, |cause| cause as usize);
            let (from, to) = (self.position(slice.span.start), self.position(slice.span.end));
            for (index, column) in columns.iter_mut().enumerate().take(to.ceil() as usize).skip(from as usize) {
                column[colour] += to.min(index as f64 + 1.0) - from.max(index as f64);
            }
        }
        self.rectangle(LEFT, COLUMNS, LANE_HEIGHT, "#f3f3f3");
        let mut outlines = COLOURS.map(|_| String::new());
        for (index, column) in columns.iter().enumerate() {
            let mut y = self.top as f64;
            for (outline, share) in outlines.iter_mut().zip(column).filter(|(_, share)| **share > 0.01) {
                let height = share * LANE_HEIGHT as f64;
                *outline += &format!("M{} {y:.1}h1v{height:.1}h-1z", LEFT + index);
                y += height;
            }
        }
        for (outline, colour) in outlines.iter().zip(COLOURS) {
            self.fill(outline, colour);
        }
        let weight = if lane.is_feeder { "bold" } else { "normal" };
        let attributes = format!("text-anchor=\"end\" font-size=\"11\" font-weight=\"{weight}\"");
        self.text(LEFT - 8, self.top + LANE_HEIGHT - 4, &attributes, &lane.thread.label());
        self.top += LANE_HEIGHT + 4;
    }

    fn time_axis(&mut self, started_ns: u64) {
        let length_ns = self.span.end.saturating_sub(self.span.start);
        let steps_ns = (7..13).flat_map(|power| [1, 2, 5].map(|digit| digit * 10u64.pow(power)));
        let step_ns = steps_ns.into_iter().find(|step_ns| length_ns / step_ns <= 12).unwrap_or(length_ns);
        let ticks = (self.span.start - started_ns).div_ceil(step_ns)..=(self.span.end - started_ns) / step_ns;
        for elapsed_ns in ticks.map(|tick| tick * step_ns) {
            let x = LEFT + self.position(started_ns + elapsed_ns) as usize;
            self.rectangle(x, 1, 5, "black");
            self.text(x, self.top + 18, "text-anchor=\"middle\"", &format!("{} s", elapsed_ns as f64 / SECOND as f64));
        }
        self.top += 2 * LINE_HEIGHT;
    }

    fn legend(&mut self) {
        let words = Cause::ALL.map(Cause::word).into_iter().chain(["a feeder: computing, or waiting for the GPU"]);
        for (index, (word, colour)) in words.zip(COLOURS).enumerate() {
            let x = 16 + index * 105;
            self.rectangle(x, 14, 14, colour);
            self.text(x + 20, self.top + 11, "", word);
        }
        self.top += 2 * LINE_HEIGHT;
        let explanation = "A thread in bold feeds a GPU. While it waits for another thread, it takes the colour of what \
                           that one is doing. Other threads are blank while they wait for a thread.";
        self.text(16, self.top - 4, "fill=\"#555555\"", explanation);
        self.top += 12;
    }
}
