//! The lines that are steps.

use strum::VariantNames;

use super::line::{Line, Options, Parsed, Word};
use super::threads;
use super::{DECLARATIONS, Draft, NOTES};
use crate::scenario::amount::{Amount, FileCount};
use crate::scenario::limits::{MOST_BLOCK_BYTES, MOST_DEPTH, MOST_ROUNDS, MOST_STEPS};
use crate::scenario::pattern::{Action, Advice, Call, Operation, Part, Selection, Step, Sweep};

const VERBS: [&str; 16] = [
    "fadvise", "madvise", "evict", "fsync", "stat", "mincore", "keep", "reopen", "enter",
    "reclaim", "allocate", "release", "repeat", "each", "parallel", "end",
];
const SELECTION_OPTIONS: [&str; 2] = ["take", "pick"];
const ADVICE_OPTIONS: [&str; 5] = ["from", "advance", "span", "take", "pick"];
const SWEEP_OPTIONS: [&str; 9] =
    ["block", "from", "advance", "span", "stride", "calls", "order", "take", "pick"];
const TOUCH_BLOCK: u64 = 4 << 10;
const OTHER_BLOCK: u64 = 128 << 10;

/// A block whose steps are still being read.
#[derive(Clone)]
pub(super) struct Block<'t> {
    verb: Word<'t>,
    step: Step,
}

impl<'t> Draft<'t> {
    pub(super) fn add_step(&mut self, line: &mut Line<'t>) -> Parsed<()> {
        let mut roles = Vec::new();
        if let Some(list) = line.peek().without_suffix(':') {
            line.next();
            roles = list.split(',').map(|role| role.choice("role")).collect::<Parsed<_>>()?;
        }
        let is_counted = line.peek().text == "count";
        if is_counted && self.open.iter().any(|block| block.step.is_counted) {
            return line
                .peek()
                .refuse("the block around this step is counted already; keep one `count`");
        } else if is_counted {
            line.next();
        }
        let verb = line.expect("the step")?;
        threads::check_step(verb, is_counted, self.open.iter().map(|block| block.verb))?;
        if verb.text == "end" {
            let block = self.open.pop().filter(|_| roles.is_empty() && !is_counted);
            let block = block.ok_or_else(|| {
                verb.complaint("`end` stands alone, and closes a `repeat`, an `each` or a `parallel`; remove it")
            })?;
            match &block.step.action {
                Action::Each(selection, _) => self.effects.leave(selection.group),
                Action::Parallel(all) => threads::check_block(block.verb, all, &self.pattern)?,
                _ => {}
            }
            self.place(block.step);
            return Ok(());
        }
        self.step_count += 1;
        if self.step_count > MOST_STEPS {
            return verb.refuse(format!("a case has at most {MOST_STEPS} steps; use `repeat`"));
        }
        let is_for_all =
            roles.is_empty() && self.open.iter().all(|block| block.step.roles.is_empty());
        let step = Step { roles, is_counted, action: self.action(verb, is_for_all, line)? };
        if !matches!(verb.text, "repeat" | "each" | "parallel") {
            self.place(step);
        } else if self.open.len() < MOST_DEPTH {
            self.open.push(Block { verb, step });
        } else {
            return verb.refuse(format!("blocks nest at most {MOST_DEPTH} deep; flatten them"));
        }
        Ok(())
    }

    pub(super) fn require_blocks_ended(&self) -> Parsed<()> {
        let unended = |block: &Block| block.verb.refuse("this block never ends; add a line `end`");
        self.open.last().map_or(Ok(()), unended)
    }

    fn place(&mut self, step: Step) {
        match self.open.last_mut().map(|block| &mut block.step.action) {
            Some(Action::Repeat(_, body) | Action::Each(_, body) | Action::Parallel(body)) => {
                body.push(step);
            }
            _ => self.pattern.steps.push(step),
        }
    }

    fn action(&mut self, verb: Word<'t>, is_for_all: bool, line: &mut Line) -> Parsed<Action> {
        Ok(match verb.text {
            "repeat" => Action::Repeat(
                line.expect("the number of rounds")?.number(MOST_ROUNDS)?,
                Vec::new(),
            ),
            "each" => {
                let group = self.free_group(line)?;
                Action::Each(self.selection(group, &line.options(&SELECTION_OPTIONS)?)?, Vec::new())
            }
            "keep" => {
                let group = self.group(line)?;
                self.effects.kept.insert(group);
                Action::Keep(group)
            }
            "reopen" => {
                let group = self.free_group(line)?;
                // One run may close the files, while the others go on with them.
                if is_for_all {
                    self.effects.kept.remove(&group);
                    self.effects.leave(group);
                }
                Action::Reopen(group)
            }
            "parallel" => Action::Parallel(Vec::new()),
            "allocate" => Action::Allocate(self.amount_above_zero(line.expect("the size")?)?),
            "release" => Action::Release,
            "enter" => Action::Enter(self.leaf_cgroup(line)?),
            "reclaim" => Action::Reclaim(self.amount_above_zero(line.expect("the size")?)?),
            known if VERBS.contains(&known) || Call::VARIANTS.contains(&known) => {
                self.on_files(verb, line)?
            }
            _ => {
                return Err(
                    verb.unknown("word", &[Call::VARIANTS, &VERBS, &DECLARATIONS, &NOTES].concat())
                );
            }
        })
    }

    /// Outside an `each` of its group, a step on a file gets one of its own.
    fn on_files(&mut self, verb: Word<'t>, line: &mut Line) -> Parsed<Action> {
        let (word, group) = (line.peek(), self.group(line)?);
        if verb.text != "stat" && self.pattern.groups[group].size.is_zero() {
            return word.refuse("these files are empty, which suits only `stat`; give them a size");
        }
        let (call, is_advice) = (verb.text.parse().ok(), verb.text.ends_with("advise"));
        let advice = is_advice.then(|| advice(verb, line)).transpose()?;
        let options = line.options(match (call, advice) {
            (Some(_), _) => &SWEEP_OPTIONS,
            (_, Some(_)) => &ADVICE_OPTIONS,
            _ => &SELECTION_OPTIONS,
        })?;
        let part = self.part(&options)?;
        // Advice on a whole file is a call of another form, and would take in its hole.
        let advised = Some(part)
            .filter(|&part| part != Part::default() || self.pattern.groups[group].hole > 0);
        let operation = match (verb.text, call, advice) {
            (_, Some(call), _) => Operation::Sweep(call, self.sweep(call, part, &options)?),
            ("fadvise", _, Some(advice)) => Operation::Fadvise(advice, advised),
            (_, _, Some(advice)) => Operation::Madvise(advice, advised),
            ("evict", ..) => Operation::Evict,
            ("fsync", ..) => Operation::Fsync,
            ("stat", ..) => Operation::Stat,
            _ => Operation::Mincore,
        };
        let action = Action::OnFile(group, operation);
        let is_own_each = |block: &&Block| matches!(block.step.action, Action::Each(each, _) if each.group == group);
        let is_kept = self.effects.kept.contains(&group);
        let mut while_open = self.open.iter().skip_while(|block| !is_kept && !is_own_each(block));
        self.effects.see(
            verb,
            group,
            operation,
            while_open.any(|block| block.verb.text == "repeat"),
        );
        self.effects.see_part(verb, &self.pattern.groups[group], part);
        if !self.is_inside_each(group) {
            self.effects.leave(group);
            let step = Step { roles: Vec::new(), is_counted: false, action };
            return Ok(Action::Each(self.selection(group, &options)?, vec![step]));
        }
        match SELECTION_OPTIONS.iter().find_map(|key| options.get(key)) {
            Some(word) => {
                word.refuse("the `each` around this step chooses the files; move this there")
            }
            None => Ok(action),
        }
    }

    fn part(&mut self, options: &Options) -> Parsed<Part> {
        let repeats = self.open.iter().any(|block| block.verb.text == "repeat");
        Ok(Part {
            from: options.read("from", |word| self.sized(word))?,
            advance: options.read("advance", |word| match repeats {
                true => self.sized(word),
                false => word.refuse("only a step inside a `repeat` can advance; remove this"),
            })?,
            span: options.read("span", |word| self.amount_above_zero(word))?,
        })
    }

    fn sweep(&mut self, call: Call, part: Part, options: &Options) -> Parsed<Sweep> {
        let block = options.read("block", |word| match word.parse()? {
            Amount::Bytes(bytes @ 1..=MOST_BLOCK_BYTES) => Ok(bytes),
            _ => word.refuse("a block is a plain size, from 1 byte to 16MiB"),
        })?;
        Ok(Sweep {
            part,
            block: block.unwrap_or(if call == Call::Touch { TOUCH_BLOCK } else { OTHER_BLOCK }),
            stride: options.read("stride", |word| self.amount_above_zero(word))?,
            calls: options.read("calls", |word| word.number(u32::MAX.into()))?,
            order: options.read("order", |word| word.choice("order"))?.unwrap_or_default(),
        })
    }

    fn selection(&mut self, group: usize, options: &Options) -> Parsed<Selection> {
        Ok(Selection {
            group,
            take: options.read("take", |word| match self.sized(word)? {
                FileCount::Filling(_) if self.pattern.groups[group].size.is_zero() => {
                    word.refuse("these files are empty; take a number of them")
                }
                count => Ok(count),
            })?,
            pick: options.read("pick", |word| word.choice("order"))?.unwrap_or_default(),
        })
    }

    fn is_inside_each(&self, group: usize) -> bool {
        let mut actions = self.open.iter().map(|block| &block.step.action);
        actions.any(|action| matches!(action, Action::Each(each, _) if each.group == group))
    }

    pub(super) fn group(&self, line: &mut Line) -> Parsed<usize> {
        let names: Vec<&str> = self.pattern.groups.iter().map(|group| &*group.name).collect();
        find(line.expect("the group of files")?, &names, "group", "files NAME 16 of 1MiB")
    }

    /// A group that no enclosing `each` is going through.
    fn free_group(&self, line: &mut Line) -> Parsed<usize> {
        let (word, group) = (line.peek(), self.group(line)?);
        if self.is_inside_each(group) {
            return word
                .refuse("an `each` is going through this group; move the step after its `end`");
        }
        Ok(group)
    }

    fn leaf_cgroup(&self, line: &mut Line) -> Parsed<usize> {
        let word = line.expect("the control group")?;
        let paths: Vec<&str> = self.pattern.cgroups.iter().map(|group| &*group.path).collect();
        if paths.iter().any(|path| path.starts_with(&format!("{}/", word.text))) {
            return word.refuse("a control group with children can hold no process; enter a child");
        }
        find(word, &paths, "control group", "cgroup NAME max=16MiB")
    }
}

fn advice(verb: Word, line: &mut Line) -> Parsed<Advice> {
    let word = line.expect("the advice")?;
    match word.choice("advice")? {
        Advice::NoReuse if verb.text == "madvise" => {
            word.refuse("only `fadvise` has this; use that")
        }
        advice => Ok(advice),
    }
}

fn find(word: Word, known: &[&str], what: &str, example: &str) -> Parsed<usize> {
    known.iter().position(|name| *name == word.text).ok_or_else(|| match known {
        [] => {
            word.complaint(format!("there is no {what} yet; declare one above, like `{example}`"))
        }
        _ => word.unknown(what, known),
    })
}
