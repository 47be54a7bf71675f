//! Line charts as SVG that stands alone, so that one can be saved and put in a paper.

use std::collections::BTreeSet;
use std::fmt::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use maud::{Markup, html};
use trial::units::figure;

pub(super) use super::scale::Axis;
use super::scale::Scale;

/// Okabe and Ito's colour-blind-safe palette, less its yellow, which is faint on white. Marker
/// shapes and dashes tell lines apart as well, in print and beyond seven.
const COLOURS: [&str; 7] =
    ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#000000", "#56b4e9"];
const MARKERS: [&str; 4] = [
    "m-3.5,0a3.5,3.5 0 1,0 7,0a3.5,3.5 0 1,0 -7,0",
    "m-3.2,-3.2h6.4v6.4h-6.4z",
    "m0,-4.4l4.2,7.4h-8.4z",
    "m0,-4.6l4.6,4.6l-4.6,4.6l-4.6,-4.6z",
];
const DASHES: [&str; 3] = ["none", "7 4", "2 3"];

const WIDTH: f64 = 480.0;
const PLOT_TOP: f64 = 46.0;
const PLOT_HEIGHT: f64 = 220.0;
const RIGHT_MARGIN: f64 = 24.0;
const LINE_HEIGHT: f64 = 17.0;
/// About the width of a character at the chart's font size.
const CHARACTER: f64 = 7.5;
/// In characters.
const USUAL_TICK: usize = 32;
const LONGEST_TICK: usize = 44;
const FEWEST_POINTS: usize = 4;
/// With more points on a line, markers would run together.
const MOST_MARKERS: usize = 40;

#[derive(Clone, Debug)]
pub(super) struct Point {
    pub(super) x: f64,
    pub(super) y: f64,
    pub(super) interval: Option<[f64; 2]>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Line {
    pub(super) name: String,
    /// Which colour and marker. A name keeps its style from chart to chart.
    pub(super) style: usize,
    pub(super) points: Vec<Point>,
    /// Drawn thin behind the mean, with the repeat's number.
    pub(super) repeats: Vec<(u32, Vec<Point>)>,
}

#[derive(Clone, Debug)]
pub(super) struct Chart {
    pub(super) title: String,
    pub(super) x_title: String,
    pub(super) x_axis: Axis,
    pub(super) y_title: String,
    pub(super) y_axis: Axis,
    pub(super) lines: Vec<Line>,
    /// Vertical rules, each with its text on hover.
    pub(super) marks: Vec<(f64, String)>,
}

struct Frame {
    x: Scale,
    y: Scale,
    left: f64,
}

impl Frame {
    fn x(&self, value: f64) -> f64 {
        tenths(self.left + self.x.place(value) * (WIDTH - RIGHT_MARGIN - self.left))
    }

    fn y(&self, value: f64) -> f64 {
        tenths(PLOT_TOP + (1.0 - self.y.place(value)) * PLOT_HEIGHT)
    }

    fn path(&self, points: &[Point]) -> String {
        points.iter().fold(String::new(), |mut path, point| {
            let _ = write!(
                path,
                "{}{},{}",
                if path.is_empty() { 'M' } else { 'L' },
                self.x(point.x),
                self.y(point.y)
            );
            path
        })
    }
}

fn tenths(pixels: f64) -> f64 {
    (pixels * 10.0).round() / 10.0
}

fn width_of(text: &str) -> f64 {
    text.chars().count() as f64 * CHARACTER
}

/// Keeps both ends, because names that share a start differ at the end.
fn shortened(text: &str, most: usize) -> String {
    let characters: Vec<char> =
        text.chars().map(|c| if c.is_control() { ' ' } else { c }).collect();
    if characters.len() <= most {
        return characters.into_iter().collect();
    }
    let tail = &characters[characters.len() - (most - 1) / 2..];
    characters[..most / 2].iter().chain(&['…']).chain(tail).collect()
}

impl Line {
    fn colour(&self) -> &'static str {
        COLOURS[self.style % COLOURS.len()]
    }

    fn dashes(&self) -> &'static str {
        DASHES[self.style / COLOURS.len() % DASHES.len()]
    }

    fn marker(&self, x: f64, y: f64) -> String {
        format!("M{x},{y}{}", MARKERS[self.style % MARKERS.len()])
    }
}

impl Chart {
    /// The chart with a link that saves it. Nothing, if it has so few points that the tables say as much.
    pub(super) fn figure(&self) -> Markup {
        let dots = |line: &Line| {
            line.points.len() + line.repeats.iter().map(|(_, points)| points.len()).sum::<usize>()
        };
        if self.lines.iter().map(dots).sum::<usize>() < FEWEST_POINTS {
            return html! {};
        }
        let words: Vec<_> = [&self.title, &self.y_title]
            .into_iter()
            .flat_map(|text| text.split(|c: char| !c.is_ascii_alphanumeric()))
            .filter(|word| !word.is_empty())
            .collect();
        let saved = BASE64_STANDARD.encode(self.svg(false).into_string());
        html! {
            figure {
                (self.svg(true))
                a download={ (words.join("-")) ".svg" } href={ "data:image/svg+xml;base64," (saved) } { "Save as SVG" }
            }
        }
    }

    fn svg(&self, with_hover: bool) -> Markup {
        let frame = self.frame();
        let bottom = PLOT_TOP + PLOT_HEIGHT;
        let longest_tick = frame.x.ticks.iter().map(|(_, text)| width_of(text)).fold(0.0, f64::max);
        let slanted = longest_tick * frame.x.ticks.len() as f64 > WIDTH - frame.left;
        let x_title_at = bottom + 36.0 + if slanted { 0.62 * longest_tick - 8.0 } else { 0.0 };
        let (legend, legend_bottom) = self.legend(x_title_at + 22.0);
        html! {
            svg xmlns="http://www.w3.org/2000/svg" viewBox={ "0 0 " (WIDTH) " " (legend_bottom.ceil()) }
                role="img" aria-label={ (shortened(&self.title, 200)) ": " (shortened(&self.y_title, 200)) }
                font-family="Helvetica, Arial, sans-serif" font-size="12.5" fill="#222" {
                rect width="100%" height="100%" fill="#fff" {}
                text x="6" y="15" font-weight="bold" font-size="13.5" { (shortened(&self.title, 60)) }
                text x="6" y="33" fill="#555" { (shortened(&self.y_title, 68)) }
                @for (value, text) in &frame.y.ticks {
                    path d={ "M" (frame.left) "," (frame.y(*value)) "H" (WIDTH - RIGHT_MARGIN) } stroke="#e4e4e4" {}
                    text x=(frame.left - 6.0) y=(frame.y(*value) + 4.0) text-anchor="end" { (text) }
                }
                path d={ "M" (frame.left) "," (bottom) "H" (WIDTH - RIGHT_MARGIN) } stroke="#888" {}
                @for (value, text) in &frame.x.ticks {
                    path d={ "M" (frame.x(*value)) "," (bottom) "v4" } stroke="#888" {}
                    text text-anchor=(if slanted { "end" } else { "middle" })
                        transform={ "translate(" (frame.x(*value)) "," (bottom + 17.0) ")" @if slanted { " rotate(-40)" } } { (text) }
                }
                text x=((frame.left + WIDTH - RIGHT_MARGIN) / 2.0) y=(x_title_at) text-anchor="middle" fill="#555" { (self.x_title) }
                @for (value, text) in &self.marks {
                    path d={ "M" (frame.x(*value)) "," (PLOT_TOP) "V" (bottom) } stroke="#d55e00" stroke-width="2" stroke-dasharray="4 3" {
                        @if with_hover { title { (text) } }
                    }
                }
                @for line in &self.lines { (self.repeats(line, &frame, with_hover)) }
                @for line in &self.lines { (self.mean(line, &frame, with_hover)) }
                (legend)
            }
        }
    }

    fn frame(&self) -> Frame {
        let points = || {
            let repeats =
                self.lines.iter().flat_map(|line| &line.repeats).flat_map(|(_, points)| points);
            self.lines.iter().flat_map(|line| &line.points).chain(repeats)
        };
        // A very wide interval, as two repeats give, is cut off rather than flatten the lines.
        let tops = points()
            .filter_map(|point| Some(point.interval?[1].min(point.y + 0.3 * point.y.abs())));
        let y = Scale::new(&self.y_axis, points().map(|point| point.y).chain(tops));
        let mut x = Scale::new(&self.x_axis, points().map(|point| point.x));
        // Names are cut no shorter than keeps them apart.
        let count_at =
            |most| BTreeSet::from_iter(x.ticks.iter().map(|(_, text)| shortened(text, most))).len();
        let most =
            (USUAL_TICK..LONGEST_TICK).find(|&most| count_at(most) == count_at(LONGEST_TICK));
        x.ticks
            .iter_mut()
            .for_each(|(_, text)| *text = shortened(text, most.unwrap_or(LONGEST_TICK)));
        let left = 12.0 + y.ticks.iter().map(|(_, text)| width_of(text)).fold(42.0, f64::max);
        // The first name on the x axis may be slanted, and then reaches this far to the left.
        let overhang = x.ticks.first().map_or(0.0, |(_, text)| tenths(0.75 * width_of(text)));
        Frame { x, y, left: left.max(overhang) }
    }

    fn hover(&self, name: &str, point: &Point) -> Markup {
        let x = match &self.x_axis {
            Axis::Categories(names) => names.get(point.x as usize).cloned().unwrap_or_default(),
            _ => figure(point.x),
        };
        html! {
            title {
                (name) " at " (x) ": " (figure(point.y))
                @if let Some([low, high]) = point.interval { " (95%: " (figure(low)) " to " (figure(high)) ")" }
            }
        }
    }

    fn repeats(&self, line: &Line, frame: &Frame, with_hover: bool) -> Markup {
        html! {
            g fill=(line.colour()) opacity="0.4" {
                @for (number, points) in &line.repeats {
                    path d=(frame.path(points)) fill="none" stroke=(line.colour()) {
                        @if with_hover { title { (line.name) ", repeat " (number) } }
                    }
                    @for point in points.iter().filter(|_| points.len() <= MOST_MARKERS / 4) {
                        circle cx=(frame.x(point.x)) cy=(frame.y(point.y)) r="2.2" {
                            @if with_hover { (self.hover(&format!("repeat {number}"), point)) }
                        }
                    }
                }
            }
        }
    }

    fn mean(&self, line: &Line, frame: &Frame, with_hover: bool) -> Markup {
        let crowded = line.points.len() > MOST_MARKERS;
        html! {
            g fill=(line.colour()) {
                path d=(frame.path(&line.points)) fill="none" stroke=(line.colour())
                    stroke-width=(if crowded { 1 } else { 2 }) stroke-dasharray=(line.dashes()) {}
                @for point in &line.points {
                    @let (x, y) = (frame.x(point.x), frame.y(point.y));
                    @if let Some([low, high]) = point.interval {
                        path d={ "M" (x) "," (frame.y(low)) "m-3,0h6m-3,0V" (frame.y(high)) "m-3,0h6" }
                            fill="none" stroke=(line.colour()) opacity="0.7" {}
                    }
                    @if with_hover || !crowded {
                        path d=(line.marker(x, y)) opacity=[crowded.then_some(0)] {
                            @if with_hover { (self.hover(&line.name, point)) }
                        }
                    }
                }
            }
        }
    }

    /// Returns the legend, in as many columns as its names allow, and where it ends.
    fn legend(&self, top: f64) -> (Markup, f64) {
        let names: Vec<_> = self.lines.iter().map(|line| shortened(&line.name, 60)).collect();
        if names.iter().all(String::is_empty) {
            return (html! {}, top - 14.0);
        }
        let column_width = 40.0 + names.iter().map(|name| width_of(name)).fold(0.0, f64::max);
        let columns = ((WIDTH / column_width) as usize).max(1);
        let legend = html! {
            @for (index, (line, name)) in self.lines.iter().zip(&names).enumerate() {
                @let x = 8.0 + (index % columns) as f64 * column_width;
                @let y = top + (index / columns) as f64 * LINE_HEIGHT;
                path d={ "M" (x) "," (y - 4.0) "h26" } stroke=(line.colour()) stroke-width="2" stroke-dasharray=(line.dashes()) {}
                path d=(line.marker(x + 13.0, y - 4.0)) fill=(line.colour()) {}
                text x=(x + 31.0) y=(y) { (name) }
            }
        };
        (legend, top + names.len().div_ceil(columns) as f64 * LINE_HEIGHT - 8.0)
    }
}
