//! Prints a pattern's steps as the function `run`, which makes the calls that the interpreter makes.

use crate::scenario::amount::Amount;
use crate::scenario::pattern::{
    Action, Case, Cgroup, Counter, Group, Operation, Order, Part, Pattern, Role, Step, Sweep,
};

struct Printer<'a> {
    pattern: &'a Pattern,
    counter: Counter,
    lines: Vec<String>,
    /// How many `repeat` loops the next line is inside.
    loops: usize,
    /// A function for each thread so far.
    threads: Vec<String>,
}

/// `reset` is the meter's variables, and `result` the expression of the count.
pub(super) fn run_function(
    Case { pattern, rule, .. }: &Case,
    (reset, result): (&str, String),
) -> String {
    let (lines, loops, threads) = Default::default();
    let mut printer = Printer { pattern, counter: rule.counter, lines, loops, threads };
    let fresh = pattern.groups.iter().enumerate().map(|(place, group)| {
        format!(
            "restart(&{}, {}UL), ",
            group.identifier(),
            u64::from(pattern.seed) << 8 | place as u64
        )
    });
    if pattern.has_twins() {
        printer.line(1, "for (struct file *f = files; f < last; f++) shut(f);".into());
    }
    printer.line(1, format!("{}{reset} = 0;", fresh.collect::<String>()));
    pattern.cgroups.iter().for_each(|cgroup| printer.make_cgroup(cgroup));
    printer.steps(&pattern.steps, 1);
    if pattern.allocates() {
        printer.line(1, "release();".into());
    }
    if !pattern.cgroups.is_empty() {
        let removals =
            pattern.cgroups.iter().rev().map(|cgroup| format!(", rmdir({})", cgroup.file("")));
        printer.line(
            1,
            format!("tell(CGROUP \"cgroup.procs\", \"0\", 0){};", removals.collect::<String>()),
        );
    }
    format!(
        "/* The pattern itself. Each run starts with none of the files in the cache. */\n\
         enum role {{ TEST, CONTROL }};\n\
         {}static double run(enum role role) {{\n{}\n\treturn {result};\n}}\n",
        printer.threads.concat(),
        printer.lines.join("\n")
    )
}

impl Printer<'_> {
    fn line(&mut self, depth: usize, text: String) {
        self.lines.push("\t".repeat(depth) + &text);
    }

    fn make_cgroup(&mut self, cgroup: &Cgroup) {
        let parent = cgroup.path.rsplit_once('/').map(|(parent, _)| format!("scenario-{parent}/"));
        let control = format!("CGROUP \"{}cgroup.subtree_control\"", parent.unwrap_or_default());
        self.line(1, format!("tell({control}, \"+memory\", 0), mkdir({}, 0755);", cgroup.file("")));
        for (name, limit) in &cgroup.limits {
            let file = cgroup.file(&format!("/memory.{name}"));
            self.line(1, format!("tell({file}, \"%ld\", {});", limit.in_c()));
        }
    }

    fn steps(&mut self, steps: &[Step], depth: usize) {
        for step in steps {
            let condition = match [Role::Test, Role::Control].map(|role| step.is_for(role)) {
                [true, true] => "",
                [true, false] => "if (role == TEST) ",
                [false, true] => "if (role == CONTROL) ",
                // The program does not try the workaround, but shows it.
                [false, false] => "if (0 /* the workaround */) ",
            };
            let counted = if step.is_counted { "COUNTED " } else { "" };
            self.action(&step.action, format!("{condition}{counted}"), depth);
        }
    }

    fn action(&mut self, action: &Action, lead: String, depth: usize) {
        let group = |place: usize| &self.pattern.groups[place];
        let statement = match *action {
            Action::Repeat(rounds, ref body) => {
                self.loops += 1;
                let round = self.round();
                let head = format!("{lead}for (long {round} = 0; {round} < {rounds}; {round}++)");
                self.block(head, body, depth);
                self.loops -= 1;
                return;
            }
            Action::Each(selection, ref body) => {
                let group = group(selection.group);
                let (file, name, order) = (group.file(), group.identifier(), selection.pick.in_c());
                let taken = selection.take.map_or(format!("{name}.count"), |take| take.in_c(group));
                return self.block(
                    format!("{lead}EACH({file}, {name}, {taken}, {order})"),
                    body,
                    depth,
                );
            }
            Action::Parallel(ref threads) => {
                let tasks = Vec::from_iter(threads.iter().map(|step| self.thread(step)));
                let round = if self.loops == 0 { "0".into() } else { self.round() };
                format!("PARALLEL({round}, {{ {} }})", tasks.join(" }, { "))
            }
            Action::Allocate(amount) => format!("allocate({})", amount.in_c()),
            Action::Release if self.pattern.allocates() => "release()".into(),
            Action::Release => "(void)0".into(),
            Action::OnFile(place, operation) => self.operation(group(place), operation),
            Action::Keep(place) => format!("{}.keep = 1", group(place).identifier()),
            Action::Reopen(place) => {
                let name = group(place).identifier();
                format!(
                    "for (long i = {name}.keep = 0; i < {name}.count; i++) shut({name}.first + i)"
                )
            }
            Action::Enter(place) => {
                format!("tell({}, \"0\", 0)", self.pattern.cgroups[place].file("/cgroup.procs"))
            }
            Action::Reclaim(amount) => {
                format!("tell(CGROUP \"memory.reclaim\", \"%ld\", {})", amount.in_c())
            }
        };
        self.line(depth, format!("{lead}{statement};"));
    }

    /// Prints the step as a function, and returns its name.
    fn thread(&mut self, step: &Step) -> String {
        let (name, outer) =
            (format!("thread{}", self.threads.len() + 1), std::mem::take(&mut self.lines));
        self.steps(std::slice::from_ref(step), 1);
        let (round, body) = (self.round(), std::mem::replace(&mut self.lines, outer).join("\n"));
        self.threads.push(format!("static void {name}(int role, long {round}) {{\n{body}\n}}\n"));
        name
    }

    fn block(&mut self, head: String, body: &[Step], depth: usize) {
        let needs_braces = body.len() != 1;
        self.line(depth, head + if needs_braces { " {" } else { "" });
        self.steps(body, depth + 1);
        if needs_braces {
            self.line(depth, "}".into());
        }
    }

    fn round(&self) -> String {
        format!("round{}", self.loops)
    }

    fn operation(&self, group: &Group, operation: Operation) -> String {
        let file = group.file();
        let upper = |advice: crate::scenario::Advice| advice.to_string().to_uppercase();
        match operation {
            Operation::Sweep(call, sweep) => {
                let call = call.to_string().replace('-', "_");
                format!("SWEEP(do_{call}, {}, {file}, {})", group.identifier(), self.fields(sweep))
            }
            Operation::Fadvise(advice, Some(part)) => {
                format!(
                    "advise_part(0, {file}, {}, POSIX_FADV_{})",
                    self.bounds(part),
                    upper(advice)
                )
            }
            Operation::Madvise(advice, Some(part)) => {
                format!("advise_part(1, {file}, {}, MADV_{})", self.bounds(part), upper(advice))
            }
            Operation::Fadvise(advice, None) => {
                format!("posix_fadvise(fd({file}), 0, 0, POSIX_FADV_{})", upper(advice))
            }
            Operation::Madvise(advice, None) => {
                format!("MUST(madvise(map({file}), {file}->size, MADV_{}))", upper(advice))
            }
            Operation::Evict => format!("evict({file})"),
            Operation::Fsync => format!("MUST(fsync(fd({file})))"),
            Operation::Stat => format!("MUST(stat({file}->name, &(struct stat){{ 0 }}))"),
            Operation::Mincore if self.counter.looks_at_the_cache() => {
                format!("total += counting * cached({file})")
            }
            Operation::Mincore => format!("cached({file})"),
        }
    }

    fn start(&self, part: Part) -> Option<String> {
        let advance = part.advance.map(|advance| format!("{} * {}", advance.in_c(), self.round()));
        let terms = part.from.map(Amount::in_c).into_iter().chain(advance);
        terms.reduce(|from, advance| format!("{from} + {advance}"))
    }

    fn bounds(&self, part: Part) -> String {
        let bounds = [self.start(part), part.span.map(Amount::in_c)];
        bounds.map(|bound| bound.unwrap_or("0".into())).join(", ")
    }

    fn fields(&self, sweep: Sweep) -> String {
        let fields = [
            ("block", Some(Amount::Bytes(sweep.block).in_c())),
            ("from", self.start(sweep.part)),
            ("span", sweep.part.span.map(Amount::in_c)),
            ("stride", sweep.stride.map(Amount::in_c)),
            ("calls", sweep.calls.map(|calls| calls.to_string())),
            ("order", (sweep.order != Order::Forward).then(|| sweep.order.in_c())),
        ];
        let given =
            fields.into_iter().filter_map(|(name, value)| Some(format!(".{name} = {}", value?)));
        given.collect::<Vec<_>>().join(", ")
    }
}

impl Group {
    /// The variable for the file that an `EACH` is at.
    fn file(&self) -> String {
        format!("{}_file", self.name.replace('-', "_"))
    }
}

impl Order {
    fn in_c(self) -> String {
        // The C library has a `random`.
        if self == Self::Random { "at_random".into() } else { self.to_string() }
    }
}

impl Cgroup {
    fn file(&self, name: &str) -> String {
        format!("CGROUP \"scenario-{}{name}\"", self.path)
    }
}
