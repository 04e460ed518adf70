//! Draws each workload's GPU busy share above a lane for each thread that matters.

use crate::cause::{Cause, State};
use crate::chain::{self, Piece};
use crate::history::History;
use crate::report::{Report, ThreadId};
use crate::summary;
use crate::trace::{Observation, Trace};
use crate::wait::Wait;
use gpu_ebpf_bridge::common::clock::SECOND;
use std::collections::BTreeSet;
use std::ops::Range;

const LEFT: usize = 290;
const COLUMNS: usize = 900;
const WIDTH: usize = LEFT + COLUMNS + 30;
const CHART_HEIGHT: usize = 90;
const LANE_HEIGHT: usize = 16;
const LINE_HEIGHT: usize = 20;
const MOST_LANES: usize = 32;

/// By `Cause`, in colours that the colour-blind can tell apart. The last is for `FEEDING`.
const COLOURS: [&str; 8] = ["#d55e00", "#e69f00", "#cc79a7", "#0072b2", "#56b4e9", "#f0e442", "#777777", "#b7e0cf"];
const FEEDING: usize = Cause::ALL.len();
const GPU_COLOUR: &str = "#009e73";

struct Picture {
    body: String,
    /// Where the next row begins.
    top: usize,
    span: Range<u64>,
}

pub fn render(trace: &Trace, reports: &[(&Observation, Report)]) -> String {
    let mut picture = Picture { body: String::new(), top: 10, span: trace.history.kept_since_ns..trace.ended_ns };
    for (seen, report) in reports {
        picture.heading(report, trace);
        picture.gpu_chart(&seen.gpus.busy_pct_over_time);
        for (thread, is_feeder) in lanes(report) {
            picture.lane(&trace.history, thread, is_feeder);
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

/// The feeders first, and then the threads that the causes name.
fn lanes(report: &Report) -> Vec<(&ThreadId, bool)> {
    let feeders = report.feeders.iter().take(MOST_LANES / 2).map(|thread| (thread, true));
    let named = report.causes.iter().flat_map(|cause| &cause.threads).map(|share| (&share.thread, false));
    let mut drawn = BTreeSet::new();
    feeders.chain(named).filter(|(thread, _)| drawn.insert(thread.tid)).take(MOST_LANES).collect()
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

    fn heading(&mut self, report: &Report, trace: &Trace) {
        self.top += LINE_HEIGHT;
        self.text(16, self.top, "font-size=\"16\" font-weight=\"bold\"", &summary::headline(report));
        let shares: Vec<String> =
            report.causes.iter().map(|cause| format!("{} {:.0}%", cause.cause.word(), cause.pct)).collect();
        let causes = (!shares.is_empty()).then(|| format!("Of the idle time: {}.", shares.join(", ")));
        let unknown = report.unknown_because.as_ref().map(|why| format!("No cause is given, because {why}."));
        let cut =
            (self.span.start > trace.started_ns).then(|| "Only the end of the trace was kept for drawing.".into());
        for line in causes.iter().chain(&unknown).chain(&report.notes).chain(&cut) {
            self.top += LINE_HEIGHT;
            self.text(16, self.top, "", line);
        }
        self.top += LINE_HEIGHT;
    }

    fn gpu_chart(&mut self, samples: &[(u64, Option<u64>)]) {
        self.rectangle(LEFT, COLUMNS, CHART_HEIGHT, "#f3f3f3");
        let bottom = self.top + CHART_HEIGHT;
        let ends = samples.iter().skip(1).map(|&(at_ns, _)| at_ns).chain([self.span.end]);
        let (mut busy, mut unknown) = (String::new(), String::new());
        for (&(start_ns, busy_pct), end_ns) in samples.iter().zip(ends).filter(|(_, end_ns)| *end_ns > self.span.start)
        {
            let (from, to) = (LEFT as f64 + self.position(start_ns), LEFT as f64 + self.position(end_ns));
            let height = busy_pct.unwrap_or(100) as f64 * CHART_HEIGHT as f64 / 100.0;
            let outline = if busy_pct.is_some() { &mut busy } else { &mut unknown };
            *outline += &format!("M{from:.1} {bottom}v-{height:.1}H{to:.1}V{bottom}z");
        }
        self.fill(&busy, GPU_COLOUR);
        self.fill(&unknown, "#cccccc");
        self.label(self.top + 10, "100%");
        let title = if unknown.is_empty() { "GPU busy, as the driver averages it" } else { "GPU busy (grey: unknown)" };
        self.label(self.top + CHART_HEIGHT / 2 + 4, title);
        self.label(bottom, "0%");
        self.top = bottom + 10;
    }

    /// Each column is divided among the states in proportion, so that stalls narrower than a column still show.
    fn lane(&mut self, history: &History, thread: &ThreadId, is_feeder: bool) {
        let mut columns = vec![[0.0; COLOURS.len()]; COLUMNS];
        let mut add = |span: Range<u64>, tid: u32, state: State| {
            let may_be_spinning = history.threads.get(&tid).is_some_and(|thread| thread.holds_gpu);
            let is_feeding = may_be_spinning && matches!(state, State::Running | State::Device);
            let colour = if is_feeding { FEEDING } else { state.cause() as usize };
            let (from, to) = (self.position(span.start), self.position(span.end));
            for (index, column) in columns.iter_mut().enumerate().take(to.ceil() as usize).skip(from as usize) {
                column[colour] += to.min(index as f64 + 1.0) - from.max(index as f64);
            }
        };
        if is_feeder {
            let visit = &mut |piece: Piece| add(piece.span, piece.tid, piece.state);
            chain::follow(history, thread.tid, self.span.clone(), visit);
        } else {
            let turns = history.threads.get(&thread.tid).into_iter().flat_map(|thread| &thread.turns);
            for (span, wait) in turns.flat_map(|turn| turn.phases()) {
                if let Wait::Own(state) = wait {
                    add(span, thread.tid, state);
                }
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
        let weight = if is_feeder { "bold" } else { "normal" };
        let attributes = format!("text-anchor=\"end\" font-size=\"11\" font-weight=\"{weight}\"");
        self.text(LEFT - 8, self.top + LANE_HEIGHT - 4, &attributes, &summary::thread_label(thread));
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
        let words = Cause::ALL.map(Cause::word).into_iter().chain(["a GPU process: computing, or waiting for the GPU"]);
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
