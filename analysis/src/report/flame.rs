//! Flame graphs of where instructions went, coloured by how two labels differ.

use std::collections::BTreeMap;

use maud::{Markup, html};
use trial::units::{Share, figure};
use trial::{Profile, Result};

use super::sections::table;
use crate::profile::{ProfileDifference, sampling_error};
use crate::{Comparison, Results, Store};

const WIDTH: f64 = 1180.0;
const ROW_HEIGHT: usize = 16;
const LETTER_WIDTH: f64 = 6.6;
/// Narrower frames could not be pointed at, and would make up most of the page.
const LEAST_WIDTH: f64 = 2.0;
const MOST_GRAPHS: usize = 6;

/// A function under its callers, with the old and the new instructions of all that it does.
#[derive(Default)]
struct Frame<'a> {
    instructions: [f64; 2],
    callees: BTreeMap<&'a str, Frame<'a>>,
}

/// A frame that has its place.
struct Placed<'a> {
    name: &'a str,
    depth: usize,
    left: f64,
    width: f64,
    instructions: [f64; 2],
}

impl<'a> Frame<'a> {
    fn of(profiles: &'a [Profile; 2]) -> Self {
        let mut root = Self::default();
        for (side, profile) in profiles.iter().enumerate() {
            let weight = profile.sample_weight();
            for (stack, &samples) in &profile.stacks {
                let mut frame = &mut root;
                frame.instructions[side] += weight * samples as f64;
                for function in stack.split(';') {
                    frame = frame.callees.entry(function).or_default();
                    frame.instructions[side] += weight * samples as f64;
                }
            }
        }
        root
    }

    /// A width is the sum of both sides', so that what only one side has shows too.
    fn place(&self) -> Vec<Placed<'a>> {
        let sum = |frame: &Self| frame.instructions[0] + frame.instructions[1];
        let (mut placed, mut waiting) = (Vec::new(), vec![("all", self, 0, 0.0)]);
        while let Some((name, frame, depth, mut left)) = waiting.pop() {
            let width = |frame| WIDTH * sum(frame) / sum(self);
            placed.push(Placed {
                name,
                depth,
                left,
                width: width(frame),
                instructions: frame.instructions,
            });
            for (&name, callee) in &frame.callees {
                waiting.extend((width(callee) >= LEAST_WIDTH).then_some((
                    name,
                    callee,
                    depth + 1,
                    left,
                )));
                left += width(callee);
            }
        }
        placed
    }
}

fn graph(profiles: &[Profile; 2]) -> Markup {
    let frames = Frame::of(profiles).place();
    let rows = frames.iter().map(|frame| frame.depth + 1).max().unwrap_or(0);
    let fill = |both @ [old, new]: [f64; 2]| {
        let lightness = 88.0 - 30.0 * ((new - old).abs() / old.max(new)).sqrt();
        match new - old {
            growth if growth.abs() <= sampling_error(profiles, both) => "#e6e6e6".into(),
            0.0.. => format!("hsl(22 95% {lightness:.0}%)"),
            _ => format!("hsl(205 80% {lightness:.0}%)"),
        }
    };
    html! {
        .scroll { svg.flame role="img" aria-label="A flame graph" viewBox={ "0 0 " (WIDTH) " " (rows * ROW_HEIGHT) } {
            @for Placed { name, depth, left, width, instructions } in frames {
                @let [old, new] = instructions.map(|count| figure(count.round()));
                @let (top, letters) = (depth * ROW_HEIGHT, ((width - 4.0) / LETTER_WIDTH) as usize);
                g {
                    title { (name) ": " (old) @if profiles[0] != profiles[1] { " to " (new) } " instructions" }
                    rect x=(format!("{left:.1}")) y=(top) width=(format!("{:.1}", width - 0.5)) height=(ROW_HEIGHT - 1) fill=(fill(instructions)) {}
                    @if letters >= 3 { text x=(format!("{:.1}", left + 2.0)) y=(top + 11) { (format!("{name:.letters$}")) } }
                }
            }
        } }
    }
}

/// Each later label against the first, or an only label by itself.
pub(super) fn profiles(store: &Store, all: &[Results], threshold: Option<Share>) -> Result<Markup> {
    let mut parts = Vec::new();
    for results in all.iter().skip((all.len() > 1).into()).filter(|one| one.counts_instructions()) {
        let Ok(Comparison { profiles, .. }) = Comparison::new(store, &all[0], results, threshold)
        else {
            continue;
        };
        parts.extend(profiles.into_iter().map(|difference| (&results.label, difference)));
    }
    let part = |label: &str, difference: &ProfileDifference, is_open| {
        html! {
            details open[is_open] {
                summary { (difference.title()) " in " (label) }
                @if all.len() > 1 { p { (difference.sentence()) } (table(&difference.table([&all[0].label, label]))) }
                (graph(&difference.profiles))
            }
        }
    };
    Ok(html! {
        @if !parts.is_empty() {
            p {
                "A function stands above those that it calls, and is as wide as the instructions of them all. "
                @if all.len() > 1 { "Orange grew from " (all[0].label) ", blue shrank, and grey is within the error of sampling. " }
                "Hover over a function for its figures."
            }
            @for (place, (label, difference)) in parts.iter().take(MOST_GRAPHS).enumerate() { (part(label, difference, place == 0)) }
        }
    })
}
