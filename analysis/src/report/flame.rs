//! Flame graphs of where instructions went, coloured by how two labels differ.

use std::collections::{BTreeMap, HashSet};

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
        root.align();
        root
    }

    /// The functions beneath it on one side.
    fn descendants(&self, side: usize) -> HashSet<&'a str> {
        let callees = self.callees.iter().filter(|(_, callee)| callee.instructions[side] > 0.0);
        callees
            .flat_map(|(&name, callee)| callee.descendants(side).into_iter().chain([name]))
            .collect()
    }

    /// Takes out each function that only one side has between two that both have. Otherwise one
    /// that was inlined or renamed would split all beneath it into an old copy and a new one.
    fn align(&mut self) {
        let known = [0, 1].map(|side| self.descendants(side));
        let is_in_the_way = |name: &str, callee: &Self| {
            (0..2).any(|side| {
                !known[1 - side].contains(name)
                    && !callee.descendants(side).is_disjoint(&known[1 - side])
            })
        };
        while let Some((&name, _)) =
            self.callees.iter().find(|(name, callee)| is_in_the_way(name, callee))
        {
            let Some(mut callee) = self.callees.remove(name) else { break };
            let lifted = std::mem::take(&mut callee.callees);
            for side in 0..2 {
                callee.instructions[side] -=
                    lifted.values().map(|frame| frame.instructions[side]).sum::<f64>();
            }
            lifted
                .into_iter()
                .chain([(name, callee)])
                .for_each(|(name, frame)| self.adopt(name, frame));
        }
        self.callees.values_mut().for_each(Self::align);
    }

    fn adopt(&mut self, name: &'a str, frame: Self) {
        let own = self.callees.entry(name).or_default();
        (0..2).for_each(|side| own.instructions[side] += frame.instructions[side]);
        frame.callees.into_iter().for_each(|(name, callee)| own.adopt(name, callee));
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
    let titled = parts.iter().map(|(label, difference)| {
        (format!("{} in {label}", difference.title()), label.as_str(), difference)
    });
    Ok(graphs(all.first().filter(|_| all.len() > 1).map(|first| &*first.label), titled))
}

/// Each has its title, and the label that is set against the `baseline`, if there is one.
pub(super) fn graphs<'a>(
    baseline: Option<&str>,
    parts: impl Iterator<Item = (String, &'a str, &'a ProfileDifference)>,
) -> Markup {
    let parts = Vec::from_iter(parts.take(MOST_GRAPHS));
    html! {
        @if !parts.is_empty() {
            p {
                "A function stands above those that it calls, and is as wide as the instructions of them all. "
                @if let Some(baseline) = baseline { "Orange grew from " (baseline) ", blue shrank, and grey is within the error of sampling. " }
                "Hover over a function for its figures."
            }
            @for (place, (title, label, difference)) in parts.iter().enumerate() {
                details open[place == 0] {
                    summary { (title) }
                    (graph(&difference.profiles))
                    @if let Some(baseline) = baseline { (table(&difference.table([baseline, label]))) }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_inlined_function_does_not_split_the_graph() {
        let profiles =
            [[("send;wrapper", 1), ("send;wrapper;tcp", 9)], [("send;new", 5), ("send;tcp", 15)]];
        let profiles = profiles.map(|stacks| Profile {
            instructions: stacks.iter().map(|&(_, samples)| samples as f64).sum(),
            stacks: stacks.map(|(stack, samples)| (stack.into(), samples)).into(),
        });
        let frames = Frame::of(&profiles).place().into_iter().filter(|frame| frame.depth >= 2);
        let frames =
            Vec::from_iter(frames.map(|frame| (frame.name, frame.depth, frame.instructions)));
        assert_eq!(
            frames,
            [("wrapper", 2, [1.0, 0.0]), ("tcp", 2, [9.0, 15.0]), ("new", 2, [0.0, 5.0])]
        );
    }
}
