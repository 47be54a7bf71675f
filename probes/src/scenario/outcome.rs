//! What became of a scenario, and how that goes into a trial.

use serde::{Deserialize, Serialize};
use trial::units::figure;
use trial::{Better, Facts, Finding, Measurement, Metric, State};

use super::pattern::{Case, Habitat, Notes, Role, Rule};
use super::{Scenario, c, mail};

/// The counts of one run of a [`Scenario`], which [`Scenario::record`] puts into words.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outcome {
    system: System,
    /// One for each case, or a single one for them all.
    cases: Vec<CaseOutcome>,
    /// Each case's count and profile, where the clock counts instructions.
    #[serde(default)]
    pub(super) instructions: Measurement,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
pub enum System {
    Linux,
    FreeBSD,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum CaseOutcome {
    Assessed(Verdict),
    NotAssessed(String),
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Verdict {
    pub(super) is_found: bool,
    /// Those of the median try among the `votes` that agreed.
    pub(super) counts: Counts,
    pub(super) workaround: Option<f64>,
    pub(super) votes: usize,
    pub(super) tries: usize,
    /// The cache's measured size, or 0 if the case does not depend on it.
    pub(super) cache: u64,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Counts {
    pub(super) test: f64,
    pub(super) control: f64,
}

impl System {
    pub const THIS: Self = if cfg!(target_os = "freebsd") { Self::FreeBSD } else { Self::Linux };
}

impl Outcome {
    pub(super) fn here(cases: Vec<CaseOutcome>) -> Self {
        Self::on(System::THIS, cases)
    }

    pub(super) fn on(system: System, cases: Vec<CaseOutcome>) -> Self {
        Self { system, cases, instructions: Measurement::default() }
    }

    /// The size of the cache, if the scenario had it measured.
    pub fn cache_bytes(&self) -> Option<u64> {
        self.cases.iter().find_map(|case| match case {
            CaseOutcome::Assessed(Verdict { cache: bytes @ 1.., .. }) => Some(*bytes),
            _ => None,
        })
    }

    /// The outcome of a scenario that could not be run, or not to its end.
    pub fn not_run(reason: impl ToString) -> Self {
        Self::here(vec![CaseOutcome::NotAssessed(reason.to_string())])
    }
}

impl Rule {
    /// A count of zero is taken as one, so that every cost is finite.
    pub(super) fn cost(&self, Counts { test, control }: Counts) -> f64 {
        let ratio = test.max(1.0) / control.max(1.0);
        if self.more_is_worse { ratio } else { 1.0 / ratio }
    }
}

impl Scenario {
    /// Adds each case's assessment to a trial, with a C program and a mail for each finding.
    /// `settings` are those of the system, for the mail.
    ///
    /// Where the trial has already assessed a fault in another way, the scenario can only confirm
    /// it, or find what that left open.
    pub fn record(&self, outcome: &Outcome, settings: &Facts, measurement: &mut Measurement) {
        measurement.absorb(outcome.instructions.clone());
        for (case, case_outcome) in self.cases.iter().zip(outcome.cases.iter().cycle()) {
            let case = &self.as_told_on(outcome.system, case);
            let fault = self.fault(case);
            let earlier = measurement.state_of(&fault);
            match (case_outcome, earlier) {
                (CaseOutcome::NotAssessed(_), None)
                    if (outcome.system, case.notes.only_on)
                        == (System::FreeBSD, Some(Habitat::Linux)) =>
                {
                    measurement.leave_unassessed(&fault, "only Linux can have this fault");
                }
                (CaseOutcome::NotAssessed(reason), None) => {
                    measurement.leave_unassessed(&fault, reason);
                }
                (CaseOutcome::Assessed(verdict), None) => self.assess(case, verdict, measurement),
                (CaseOutcome::Assessed(verdict), Some(State::NotAssessed)) if verdict.is_found => {
                    self.assess(case, verdict, measurement);
                }
                _ => {}
            }
            if let CaseOutcome::Assessed(verdict @ Verdict { is_found: true, .. }) = case_outcome {
                let program = c::program(&fault, case, verdict.cache, outcome.system);
                let mail = mail::write(&fault, case, verdict, outcome.system, settings, &program);
                measurement.attachments.insert(format!("{fault}.c"), program);
                measurement.attachments.insert(format!("{fault}.txt"), mail);
            }
        }
    }

    /// The case with only the notes that hold on this system.
    pub(super) fn as_told_on(&self, system: System, case: &Case) -> Case {
        let mut case = case.clone();
        let Notes { hits, on_linux, look_at, only_on, .. } = &mut case.notes;
        let is_built_in = Self::built_in(&self.code).is_some_and(|own| own.text == self.text);
        match system {
            System::Linux if !on_linux.is_empty() => {
                *hits = format!("{hits}; on Linux, {on_linux}").trim_start_matches("; ").into();
            }
            // The built-in scenarios point at Linux's source, unless they are for FreeBSD alone.
            System::FreeBSD if is_built_in && matches!(only_on, None | Some(Habitat::Linux)) => {
                look_at.clear();
            }
            _ => {}
        }
        case
    }

    fn assess(&self, case: &Case, verdict: &Verdict, measurement: &mut Measurement) {
        let (fault, counter) = (self.fault(case), case.rule.counter);
        measurement.assess(&fault, case.rule.cost(verdict.counts));
        let better = if case.rule.more_is_worse { Better::Lower } else { Better::Higher };
        let Counts { test, control } = verdict.counts;
        for (name, count) in [("test_count", test), ("control_count", control)] {
            let metric = Metric::explaining(count, &counter.to_string(), better);
            measurement.record(&format!("{name}/{fault}"), metric);
        }
        if verdict.is_found {
            measurement.add_finding(self.finding(case, verdict));
        }
    }

    fn finding(&self, case: &Case, verdict: &Verdict) -> Finding {
        let mut about: Facts = [Finding::SEND, Finding::DESCRIPTOR]
            .map(|key| (key.into(), Finding::ANY.into()))
            .into();
        about.extend(case.notes.about.clone());
        about.extend(case.name.clone().map(|name| (Finding::CASE.into(), name)));
        let evidence = [&verdict.evidence(case), case.notes.means.trim_end_matches('.')].join(". ");
        let mut finding =
            Finding::new(&self.code, about, evidence.trim_end_matches(". "), verdict.remedy(case));
        finding.cost = Some(case.rule.cost(verdict.counts));
        case.notes.describe(&mut finding);
        finding
    }
}

impl Notes {
    pub(super) fn describe(&self, finding: &mut Finding) {
        let given = |note: &str| (!note.is_empty()).then(|| note.trim_end_matches('.').to_owned());
        finding.hits = given(&self.hits);
        finding.look_at = given(&self.look_at);
    }
}

impl Verdict {
    pub(super) fn evidence(&self, Case { rule, notes, .. }: &Case) -> String {
        let [test, control] = [self.counts.test, self.counts.control].map(figure);
        let what = match notes.control.trim_end_matches('.') {
            "" => String::new(),
            control => format!(" ({control})"),
        };
        format!(
            "{test} {}, against {control} in the control{what}, in {} of {} tries",
            rule.counter.unit(),
            self.votes,
            self.tries
        )
    }

    /// The workaround with what it measured. One that does not help is not recommended.
    pub(super) fn remedy(&self, Case { rule, notes, pattern, .. }: &Case) -> String {
        if rule.against.is_some() && !pattern.singles_out(Role::Workaround) {
            return "none is known".into();
        }
        let way = match notes.workaround.trim_end_matches('.') {
            "" => "do as the scenario's control or workaround does",
            way => way,
        };
        let Some(count) = self.workaround else {
            return format!("none is known; other reads of the disk spoilt the try of \"{way}\"");
        };
        let measured = format!("{} {}", figure(count), rule.counter.unit());
        match rule.cost(Counts { test: count, ..self.counts }) {
            cost if cost <= rule.clear_up_to => format!("{way} (measured: {measured})"),
            cost if cost < rule.found_from => format!("{way} (a partial cure: {measured})"),
            _ => format!("none is known; \"{way}\" was tried, and still had {measured}"),
        }
    }
}
