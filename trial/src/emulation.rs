//! Which figures are an emulator's doing.

use crate::environment::EMULATED;
use crate::metrics::{CPU_SYSTEM, CPU_USER, Description, Role, SERVER_CPU, counts_instructions};
use crate::{Benchmark, Facts, Measurement, Warning, codes};

/// A server is held to its rate, so it is the CPU's only once that is full.
const FULL: f64 = 0.9;
/// A command's time is the sum of all that it waits for.
const MUCH: f64 = 0.5;

/// Words in the name or the unit of a time or a rate.
const OF_TIME: &str = "ns us µs ms s sec secs second seconds msec usec min minutes time latency duration \
    elapsed rate speed throughput bandwidth rps qps tps iops ops mbps gbps fps cycles";

pub fn is_emulated(environment: &Facts) -> bool {
    environment.get(EMULATED).is_some_and(|is| is == "yes")
}

/// The warning that a server's trial has earned, if its CPU was emulated.
pub fn of_server(measurement: &Measurement) -> Option<Warning> {
    cpu_share(measurement).filter(|&share| share > FULL).map(|_| {
        Warning::new(
            codes::EMULATED_CPU_BOUND,
            "the emulated CPU was the bottleneck, so this throughput would not hold on a real one",
            "throttle the disk more, as `disk = \"auto\"` does, or use KVM",
        )
    })
}

/// Warns a trial that timed a piece of work on an emulated CPU, unless the trial mostly waited.
pub fn doubt_times(measurement: &mut Measurement) {
    if cpu_share(measurement).is_none_or(|share| share > MUCH)
        && !measurement.doubts().contains(codes::EMULATED_CPU_BOUND)
    {
        measurement.warn(Warning::new(
            codes::EMULATED_CPU_BOUND,
            "its times and rates are an emulated CPU's, and would not hold on a real one",
            "use KVM or a real machine",
        ));
    }
}

/// Whether a metric holds even where the emulated CPU was the limit. A command's own may be a count.
pub fn holds(benchmark: &Benchmark, metric: &str, unit: &str) -> bool {
    let is_commands = benchmark.parameters.contains_key("run") && Description::of(metric).is_none();
    let mut words =
        [metric, unit].into_iter().flat_map(|text| text.split(|c: char| !c.is_alphanumeric()));
    let is_of_time = |word: &str| OF_TIME.split(' ').any(|known| known.eq_ignore_ascii_case(word));
    Role::Cost.is_of(metric) || counts_instructions(unit) || is_commands && !words.any(is_of_time)
}

fn cpu_share(measurement: &Measurement) -> Option<f64> {
    let machine = [CPU_USER, CPU_SYSTEM].into_iter().filter_map(|part| measurement.get(&part));
    machine
        .reduce(|user, system| user + system)
        .into_iter()
        .chain(measurement.get(&SERVER_CPU))
        .reduce(f64::max)
}
