//! Did B change from A?

mod findings;
mod instructions;
mod judge;
mod text;

use serde::Serialize;
use trial::emulation::is_emulated;
use trial::environment::{CLOCK, VIRTUAL};
use trial::units::{Share, figure};
use trial::{Benchmark, Error, Facts, Finding, Result, Warning, codes};

pub(crate) use findings::only_in_second;
use judge::Judge;
pub use judge::Judgement;
pub(crate) use judge::{FAILURES_THAT_COUNT, TAIL_THRESHOLD};

use crate::caveats::Caveats;
use crate::counters::{self, Evidence};
use crate::environment::{self, Difference};
use crate::index::Index;
use crate::profile::{Cost, ProfileDifference};
use crate::results::Repeats;
use crate::{Conclusion, Counts, Results, RunId, Store, Sweep, Verdict};

#[derive(Clone, Debug, Serialize)]
pub struct Side {
    pub label: String,
    pub run: RunId,
    pub trials: Counts,
    /// Benchmarks that the other side lacks.
    pub unmatched: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Comparison {
    /// The verdict, in words.
    pub summary: String,
    pub conclusion: Conclusion,
    pub a: Side,
    pub b: Side,
    /// The smallest change that matters.
    pub threshold: f64,
    pub mismatches: Vec<String>,
    pub warnings: Vec<Warning>,
    /// What else is amiss with the trials, and cost no verdict.
    pub remarks: Vec<Warning>,
    /// B against A over all headline metrics; above 1 is better.
    pub index: Option<f64>,
    pub results: Vec<Judgement>,
    pub evidence: Vec<Evidence>,
    /// Findings about B that were not made about A.
    #[serde(serialize_with = "findings::serialize")]
    pub new_findings: Vec<Finding>,
    /// Where counts of instructions differ, the most telling first; and the functions of that first one.
    pub profiles: Vec<ProfileDifference>,
    pub functions: Vec<Cost>,
    /// Where instructions were counted, the mitigations and hardening that differ.
    pub hardening: Vec<Difference>,
    pub sweeps: Vec<Sweep>,
    pub environment: Vec<Difference>,
    #[serde(skip)]
    likely_causes: Vec<Finding>,
    #[serde(skip)]
    new_faults: Vec<String>,
    #[serde(skip)]
    caveats: Caveats,
    #[serde(skip)]
    served_nothing: bool,
    /// Whether both are guests whose clock counted instructions.
    #[serde(skip)]
    is_counted: bool,
}

impl Comparison {
    pub fn new(store: &Store, a: &Results, b: &Results, threshold: Option<Share>) -> Result<Self> {
        let both = Results::in_like_units([a, b]);
        let (a, b) = (&*both[0], &*both[1]);
        if a.in_common_with(b).next().is_none() {
            return Err(nothing_in_common(a, b));
        }
        a.in_common_with(b).try_for_each(|(a, b)| require_same_meanings(a, b))?;
        let environments = [store.environment(a)?, store.environment(b)?];
        let threshold = threshold.unwrap_or_else(|| a.usual_threshold(&environments[0]));
        let environment = Difference::all_between(&environments);
        let mut results = Judge::new(a, b, threshold.0).metrics(&pairs(a, b));
        let profiles = instructions::profile_differences(store, [a, b], &mut results, threshold.0)?;
        let counts = all_have_clock(&environments, "instructions");
        let new_findings = findings::only_in_second(a, b);
        let mut comparison = Self {
            summary: String::new(),
            conclusion: Conclusion::CannotTell,
            caveats: Caveats::default(),
            served_nothing: a.served_nothing() || b.served_nothing(),
            is_counted: counts,
            a: Side::new(a, b),
            b: Side::new(b, a),
            threshold: threshold.0,
            mismatches: environment::mismatches(&environment, a, b),
            warnings: warnings(&environments, a, b),
            remarks: Vec::new(),
            index: Index::new(a, [b]).of(b),
            likely_causes: findings::likely_causes(&new_findings, b, &results),
            results,
            evidence: a
                .in_common_with(b)
                .flat_map(|(a, b)| counters::evidence(a, b, threshold.0))
                .collect(),
            new_findings,
            new_faults: findings::new_faults(a, b),
            functions: profiles.first().map(|first| first.functions.clone()).unwrap_or_default(),
            profiles,
            hardening: if counts { instructions::hardening(&environments) } else { Vec::new() },
            sweeps: [a, b].into_iter().flat_map(Sweep::all_of).collect(),
            environment,
        };
        comparison.caveats = comparison.caveats(store, a, b)?;
        let withholding: Vec<_> =
            comparison.headlines().flat_map(|result| &result.doubts).collect();
        let (costly, remarks) = comparison.caveats.warnings_and_remarks(&withholding);
        comparison.warnings.splice(..0, costly);
        comparison.remarks = remarks;
        comparison.conclusion = comparison.conclude();
        comparison.summary = comparison.first_sentences();
        Ok(comparison)
    }

    /// Whether both sides did some work, and have enough valid trials of some headline metric.
    fn is_judged(&self) -> bool {
        self.headlines().next().is_some()
            && !self.served_nothing
            && !self.headlines().any(|result| result.too_few_trials)
    }

    /// Whether a headline metric looks worse, and a doubt kept that from being its verdict.
    pub fn withholds_a_loss(&self) -> bool {
        self.headlines().any(|result| result.looks_worse && !result.is_worse())
    }

    fn conclude(&self) -> Conclusion {
        let any = |test: fn(&Judgement) -> bool| self.headlines().any(test);
        if !self.new_faults.is_empty() || any(Judgement::is_worse) {
            Conclusion::Regression
        } else if !self.is_judged()
            || self.caveats.leave_no_pass()
            || any(|result| result.may_be_worse)
        {
            Conclusion::CannotTell
        } else if any(|result| result.verdict == Verdict::Improvement) {
            Conclusion::Improvement
        } else if any(|result| result.verdict == Verdict::Inconclusive && !result.small) {
            Conclusion::CannotTell
        } else {
            Conclusion::NoChange
        }
    }

    fn caveats(&self, store: &Store, a: &Results, b: &Results) -> Result<Caveats> {
        let [name_a, name_b] = self.names();
        let sides = [(&*name_a, a), (&*name_b, b)];
        // A label against itself is one set of trials.
        let sides = &sides[..if name_a == name_b { 1 } else { 2 }];
        let mut caveats = Caveats::of(sides);
        caveats.add_missing_benchmarks(true, &name_b, &self.a.unmatched);
        caveats.add_missing_benchmarks(true, &name_a, &self.b.unmatched);
        if let Some(unassessed) = findings::unassessed(a, b) {
            caveats.add(true, unassessed);
        }
        let failing = |side: &Repeats| {
            let doubts = side.doubts().into_iter();
            doubts
                .filter(|doubt| doubt.code == codes::FAILED_REQUESTS)
                .map(|doubt| doubt.trials)
                .sum::<usize>()
        };
        if a.in_common_with(b).any(|(a, b)| failing(a) == 0 && failing(b) >= FAILURES_THAT_COUNT) {
            caveats.aggravate(codes::FAILED_REQUESTS);
        }
        if let Some(longer) = self.longer_tail(a, b) {
            caveats.add(true, longer);
        }
        if let Some(copying) = instructions::copying_caveat(&self.results, &self.profiles) {
            caveats.add(false, copying);
        }
        for &side in sides {
            caveats.add_missing_trials(side, &store.full_counts(side.1)?);
        }
        Ok(caveats)
    }

    /// Below saturation goodput is the offered rate, and cannot show this loss.
    fn longer_tail(&self, a: &Results, b: &Results) -> Option<Warning> {
        let tails = Judge::new(a, b, self.threshold).tails(&pairs(a, b));
        let mut longer = tails.iter().filter(|tail| tail.verdict == Verdict::Regression);
        let result = longer.find_map(|tail| {
            let mut counters = self.results.iter().filter(|result| !result.headline);
            counters.find(|one| one.benchmark == tail.benchmark && one.metric == tail.metric)
        })?;
        let [a, b] = [result.a?.mean, result.b?.mean].map(|micros| figure(micros / 1000.0));
        let message = format!(
            "the p99 latency of {} rose from {a} to {b} ms",
            Benchmark::shown(&result.benchmark)
        );
        Some(Warning::new(codes::LONGER_TAIL, message, "let it decide, with --headline p99"))
    }

    fn headlines(&self) -> impl Iterator<Item = &Judgement> {
        self.results.iter().filter(|result| result.headline)
    }
}

impl Side {
    fn new(own: &Results, other: &Results) -> Self {
        let unmatched =
            own.benchmarks.iter().filter(|repeats| other.get(&repeats.benchmark).is_none());
        Self {
            label: own.label.clone(),
            run: own.run,
            trials: own.counts(),
            unmatched: unmatched.map(|repeats| repeats.benchmark.name.clone()).collect(),
        }
    }
}

fn pairs<'a>(a: &'a Results, b: &'a Results) -> Vec<[&'a Repeats; 2]> {
    a.in_common_with(b).map(Into::into).collect()
}

fn require_same_meanings(a: &Repeats, b: &Repeats) -> Result<()> {
    let in_b = b.metrics();
    let clash = a.metrics().into_iter().find_map(|(name, a)| {
        in_b.get(name).filter(|b| !a.means_the_same_as(b)).map(|b| (name, [a, b]))
    });
    clash.map_or(Ok(()), |(name, both)| {
        let [first, second] =
            both.map(|metric| format!("unit {:?}, better {}", metric.unit, metric.better));
        Err(Error::input(format!(
            "{name} of {} has {first} in one label and {second} in the other; import both alike",
            a.benchmark.name
        )))
    })
}

fn all_have_clock(environments: &[Facts], clock: &str) -> bool {
    environments.iter().all(|facts| facts.get(CLOCK).is_some_and(|own| own == clock))
}

fn warnings(environments: &[Facts; 2], a: &Results, b: &Results) -> Vec<Warning> {
    let mut warnings = Vec::new();
    if a.run != b.run {
        let message = format!(
            "runs {} and {} were not interleaved, so drift between them may pass for a change",
            a.run, b.run
        );
        warnings.push(Warning::new(
            codes::NOT_INTERLEAVED,
            message,
            "confirm with both as targets of one experiment",
        ));
    }
    if all_have_clock(environments, "instructions") {
        let message = "instructions are not time: they leave out cache misses, contention, and most of what mitigations cost";
        warnings.push(Warning::new(
            codes::EMULATED,
            message,
            "use KVM or a real machine for those",
        ));
    } else if environments.iter().any(is_emulated) && !all_have_clock(environments, VIRTUAL) {
        let message = "the CPU was emulated: page-cache counts and disk-bound throughput hold, but CPU-bound times do not";
        warnings.push(Warning::new(
            codes::EMULATED,
            message,
            "use KVM or a real machine for those",
        ));
    }
    warnings
}

fn nothing_in_common(a: &Results, b: &Results) -> Error {
    let namesakes = a.benchmarks.iter().find_map(|own| {
        let other = b.benchmarks.iter().find(|other| other.benchmark.name == own.benchmark.name)?;
        let parameters = [own, other].map(|repeats| repeats.benchmark.parameters.clone());
        Some(format!(
            " ({} differs in {})",
            own.benchmark.name,
            Difference::all_between(&parameters).first()?.key
        ))
    });
    Error::input(format!(
        "{} and {} have no benchmark in common{}; run one experiment on both, with the same rates",
        a.label,
        b.label,
        namesakes.unwrap_or_default()
    ))
}

#[cfg(test)]
mod simulations;
