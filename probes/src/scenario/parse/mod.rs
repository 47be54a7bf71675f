//! From a scenario file to its cases. docs/scenarios.md describes the language.

mod effects;
mod line;
mod steps;
mod threads;

use std::path::Path;

use server_variants::SendMethod;
use trial::{Finding, Result};

use super::Scenario;
use super::amount::{Amount, FileCount};
use super::limits::{LEAST_CACHE_BYTES, MOST_CASES, MOST_GROUPS, MOST_HOLE_BYTES};
use super::pattern::{Action, Case, Cgroup, Counter, Group, Notes, Operation, Pattern, Role, Rule};
use effects::Effects;
use line::{Complaint, Line, Parsed, Word};
use steps::Block;

const NOTES: [&str; 9] = [
    "means",
    "hits",
    "on-linux",
    "full-size",
    "control-is",
    "workaround-is",
    "look-at",
    "about",
    "only-on",
];
const DECLARATIONS: [&str; 5] = ["case", "files", "cgroup", "seed", "judge"];

/// A case as far as it has been read.
#[derive(Clone)]
struct Draft<'t> {
    /// The word that began the case, or else the scenario.
    start: Word<'t>,
    name: Option<String>,
    notes: Notes,
    pattern: Pattern,
    rule: Option<(Word<'t>, Rule)>,
    /// The blocks that have not met their `end`, outermost first.
    open: Vec<Block<'t>>,
    step_count: usize,
    /// Whether the rule is this case's own, which may replace one that all share.
    has_own_rule: bool,
    effects: Effects<'t>,
}

/// A search may try steps that turn out idle, but in a user's file one is a mistake.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum IdleSteps {
    Allowed,
    Refused,
}

pub(super) fn parse(origin: &Path, text: &str, idle_steps: IdleSteps) -> Result<Scenario> {
    read(text, idle_steps)
        .map_err(|mistake| input::point_at(origin, text, mistake.offset, &mistake.message))
}

fn read(text: &str, idle_steps: IdleSteps) -> Parsed<Scenario> {
    let mut lines = Line::all_of(text).filter(|line| !line.peek().text.is_empty());
    let mut first = lines.next().unwrap_or_else(Line::empty);
    let start = first.peek();
    if first.next().is_none_or(|word| word.text != "scenario") {
        return start
            .refuse("a scenario begins with its name; add a line such as `scenario my-test`");
    }
    let code = first.expect("the scenario's name")?.name()?;
    first.finish()?;

    // What comes before the first `case` belongs to every case.
    let mut shared = Draft::new(start);
    let mut drafts: Vec<Draft> = Vec::new();
    for mut line in lines {
        if line.peek().text == "case" {
            drafts.push(shared.begin_case(&mut line, &drafts)?);
        } else {
            drafts.last_mut().unwrap_or(&mut shared).add(&mut line)?;
        }
        line.finish()?;
    }
    if drafts.is_empty() {
        drafts.push(shared);
    }
    if idle_steps == IdleSteps::Refused {
        drafts.iter().try_for_each(|draft| draft.effects.check())?;
    }
    let cases = drafts.into_iter().map(Draft::finish).collect::<Parsed<_>>()?;
    Ok(Scenario { code, text: text.into(), cases })
}

/// A search's scenario, as a user's file must be.
pub(super) fn without_idle_steps(mut text: String) -> String {
    while let Err(Complaint { offset, .. }) = read(&text, IdleSteps::Refused) {
        let start = text[..offset].rfind('\n').map_or(0, |newline| newline + 1);
        let end = text[offset..].find('\n').map_or(text.len(), |newline| offset + newline + 1);
        let shorter = [&text[..start], &text[end..]].concat();
        if read(&shorter, IdleSteps::Allowed).is_err() || start == end {
            break;
        }
        text = shorter;
    }
    text
}

/// The lines that decide what is counted, without comments and layout.
pub(super) fn essence(text: &str) -> String {
    let words = |mut line: Line| {
        std::iter::from_fn(|| Some(line.next()?.text)).collect::<Vec<_>>().join(" ")
    };
    let matters = |line: &Line| !line.peek().text.is_empty() && !NOTES.contains(&line.peek().text);
    Line::all_of(text).filter(matters).map(words).collect::<Vec<_>>().join("\n")
}

impl<'t> Draft<'t> {
    fn new(start: Word<'t>) -> Self {
        let (name, notes, pattern, rule, open, step_count, has_own_rule, effects) =
            Default::default();
        Self { start, name, notes, pattern, rule, open, step_count, has_own_rule, effects }
    }

    fn begin_case(&self, line: &mut Line<'t>, earlier: &[Self]) -> Parsed<Self> {
        earlier.last().unwrap_or(self).require_blocks_ended()?;
        let (start, word) = (line.expect("`case`")?, line.expect("the case's name")?);
        let name = Some(word.name()?);
        if earlier.iter().any(|case| case.name == name) {
            return word.refuse("an earlier case has this name; choose another");
        } else if earlier.len() == MOST_CASES {
            return start.refuse(format!("a scenario has at most {MOST_CASES} cases; split it"));
        }
        Ok(Self { start, name, has_own_rule: false, ..self.clone() })
    }

    fn add(&mut self, line: &mut Line<'t>) -> Parsed<()> {
        let keyword = line.peek();
        if !NOTES.contains(&keyword.text) && !DECLARATIONS.contains(&keyword.text) {
            return self.add_step(line);
        }
        line.next();
        let note = match keyword.text {
            "means" => &mut self.notes.means,
            "hits" => &mut self.notes.hits,
            "on-linux" => &mut self.notes.on_linux,
            "full-size" => &mut self.notes.full_size,
            "control-is" => &mut self.notes.control,
            "workaround-is" => &mut self.notes.workaround,
            "look-at" => &mut self.notes.look_at,
            "about" => return self.add_conditions(line),
            "only-on" => {
                self.notes.only_on = Some(line.expect("linux, freebsd or zfs")?.choice("system")?);
                return Ok(());
            }
            "files" => return self.add_group(line),
            "cgroup" => return self.add_cgroup(line),
            "seed" => {
                self.pattern.seed = line.expect("the seed")?.number(u32::MAX.into())? as u32;
                return Ok(());
            }
            _ => return self.add_rule(keyword, line),
        };
        // A note may run over several lines, each with the keyword.
        *note = format!("{note} {}", line.prose()).trim().to_owned();
        Ok(())
    }

    fn add_conditions(&mut self, line: &mut Line) -> Parsed<()> {
        const DESCRIPTORS: [&str; 2] = ["kept", "reopened"];
        let options = line.options(&[Finding::SEND, Finding::DESCRIPTOR])?;
        if let Some(word) = options.get(Finding::SEND) {
            let send: SendMethod = word.choice("send method")?;
            self.notes.about.insert(Finding::SEND.into(), send.to_string());
        }
        if let Some(word) = options.get(Finding::DESCRIPTOR) {
            if !DESCRIPTORS.contains(&word.text) {
                return Err(word.unknown("kind of descriptor", &DESCRIPTORS));
            }
            self.notes.about.insert(Finding::DESCRIPTOR.into(), word.text.into());
        }
        Ok(())
    }

    /// Reads anything that may hold a size, and notes whether that is relative to the cache.
    fn sized<T: std::str::FromStr<Err = trial::Error>>(&mut self, word: Word) -> Parsed<T> {
        self.pattern.needs_cache |= word.text.ends_with("*cache");
        word.parse()
    }

    fn amount_above_zero(&mut self, word: Word) -> Parsed<Amount> {
        let amount: Amount = self.sized(word)?;
        if amount.is_zero() { word.refuse("give a size above zero") } else { Ok(amount) }
    }

    fn add_group(&mut self, line: &mut Line) -> Parsed<()> {
        let word = line.expect("the group's name")?;
        let name = word.name()?;
        if self.pattern.groups.iter().any(|group| group.name == name) {
            return word.refuse("an earlier group has this name; choose another");
        } else if self.pattern.groups.len() == MOST_GROUPS {
            return word.refuse(format!("a case has at most {MOST_GROUPS} groups; join some"));
        }
        let word = line.expect("the number of files")?;
        if word.text == "same-as" {
            let place = self.group(line)?;
            let original = self.pattern.groups[place].clone();
            let twin_of = original.twin_of.or(Some(place));
            self.pattern.groups.push(Group { name, twin_of, ..original });
            return Ok(());
        }
        let count = self.sized(word)?;
        let of = line.peek();
        if line.next().is_none_or(|word| word.text != "of") {
            return of.refuse("write a group like `files hot 16 of 1MiB`");
        }
        let word = line.expect("the size of each file")?;
        // Empty files are quick to make, and enough for `stat`.
        let size: Amount = match count {
            FileCount::Files(_) => self.sized(word)?,
            FileCount::Filling(_) => self.amount_above_zero(word)?,
        };
        // A unit that is set apart from its number is no misspelt option.
        if !line.peek().text.contains('=') {
            line.finish()?;
        }
        let hole = line.options(&["hole"])?.read("hole", |word| match word.parse()? {
            _ if size.is_zero() => word.refuse("these files are empty; give them a size"),
            Amount::Bytes(bytes @ ..=MOST_HOLE_BYTES) if bytes.is_multiple_of(1 << 20) => Ok(bytes),
            _ => word.refuse("a hole is a whole number of MiB, up to 64GiB"),
        })?;
        let hole = hole.unwrap_or(0);
        self.pattern.groups.push(Group { name, count, size, hole, twin_of: None });
        Ok(())
    }

    fn add_cgroup(&mut self, line: &mut Line) -> Parsed<()> {
        const LIMITS: [&str; 4] = ["min", "low", "high", "max"];
        let word = line.expect("the control group's path")?;
        let is_declared = |path: &str| self.pattern.cgroups.iter().any(|known| known.path == path);
        word.split('/').try_for_each(|part| part.name().map(drop))?;
        let parent = word.text.rsplit_once('/').map(|(parent, _)| parent);
        if is_declared(word.text) || self.pattern.cgroups.len() == MOST_GROUPS {
            return word.refuse(format!("declare each control group once, {MOST_GROUPS} at most"));
        } else if parent.is_some_and(|parent| !is_declared(parent)) {
            return word.refuse("its parent is not declared; add a `cgroup` line for that first");
        }
        let (options, mut limits) = (line.options(&LIMITS)?, Vec::new());
        for key in LIMITS {
            limits.extend(options.read(key, |word| Ok((key, self.sized(word)?)))?);
        }
        self.pattern.cgroups.push(Cgroup { path: word.text.into(), limits });
        Ok(())
    }

    fn add_rule(&mut self, keyword: Word<'t>, line: &mut Line) -> Parsed<()> {
        if std::mem::replace(&mut self.has_own_rule, true) {
            return keyword.refuse("a case has one `judge`; give each count a `case` of its own");
        }
        let counter: Counter = line.expect("what to count")?.choice("count")?;
        let options = line.options(&["found", "clear", "sound", "against", "worse"])?;
        let more_is_worse = options.read("worse", |word| match word.text {
            "more" | "fewer" => Ok(word.text == "more"),
            _ => Err(word.unknown("way", &["more", "fewer"])),
        })?;
        let more_is_worse = more_is_worse.unwrap_or(counter.more_is_worse());
        let cost = |word: Word| {
            let times = word.text.strip_suffix('x').and_then(|number| number.parse().ok());
            let times = times.filter(|times: &f64| (1.0..=1e6).contains(times));
            times.ok_or_else(|| word.complaint("write a cost like 2.5x, from 1x up"))
        };
        let costs = options.read("found", cost)?.zip(options.read("clear", cost)?);
        let Some((found_from, clear_up_to)) = costs.filter(|(found, clear)| found > clear) else {
            return keyword.refuse("give two costs, the first the larger: `found=3x clear=1.5x`");
        };
        let sound = options.read("sound", |word| self.amount_above_zero(word))?;
        let against = options.read("against", |word| match sound {
            Some(_) => word.refuse("with `against` no control is run; remove `sound`"),
            None => self.amount_above_zero(word),
        })?;
        self.rule = Some((
            keyword,
            Rule { counter, more_is_worse, found_from, clear_up_to, sound, against },
        ));
        Ok(())
    }

    fn finish(self) -> Parsed<Case> {
        self.require_blocks_ended()?;
        let Self { start, name, notes, pattern, rule, .. } = self;
        let Some((judge, rule)) = rule else {
            return start.refuse(
                "nothing is judged; add a line such as `judge pages-read found=3x clear=1.5x`",
            );
        };
        let steps = pattern.all_steps();
        let looks = |action: &Action| matches!(action, Action::OnFile(_, Operation::Mincore));
        let has_control = rule.against.is_none();
        let is_run = |&role: &Role| match role {
            Role::Test => true,
            Role::Control => has_control,
            Role::Workaround => pattern.singles_out(role),
        };
        let mut roles = [Role::Test, Role::Control, Role::Workaround].into_iter().filter(is_run);
        if pattern.groups.is_empty() {
            return start.refuse("there are no files; add a line such as `files hot 16 of 1MiB`");
        } else if let Some(role) = roles.find(|&role| !pattern.counts_in(role)) {
            return judge.refuse(format!(
                "no step of the {role} is counted; put `count` before those that should be"
            ));
        } else if !has_control && pattern.singles_out(Role::Control) {
            return judge
                .refuse("with `against` no control is run; remove it, or the `control:` steps");
        } else if has_control
            && steps.iter().all(|step| step.is_for(Role::Test) == step.is_for(Role::Control))
        {
            return judge.refuse(
                "the test and its control are the same; begin a step with `test:` or `control:`",
            );
        } else if rule.counter.looks_at_the_cache() && !steps.iter().any(|step| looks(&step.action))
        {
            return judge.refuse("no step looks at the cache; add `count mincore GROUP`");
        }
        pattern.check_limits(LEAST_CACHE_BYTES).map_err(|error| start.complaint(error))?;
        Ok(Case { name, notes, pattern, rule })
    }
}
