mod arguments;
mod text;

use std::io::{BufWriter, IsTerminal, Write};
use std::path::Path;
use std::sync::atomic::AtomicBool;

use loadgen::{Generator, Interval, Load, Outcome, Report, Requirement, Search};
use serde_json::json;
use trial::{Error, Measurement, Result};

pub(crate) use arguments::Arguments;

use super::{Exit, create_output};
use crate::output::{Format, tell, tell_understood, warnings};

pub(super) fn run(arguments: &Arguments) -> Result<Exit> {
    let ((load, understood), results) = (arguments.load()?, &arguments.results);
    tell_understood(&understood);
    let create = |path: &Path| create_output(path, arguments.inputs());
    if let Some(path) = &results.write_wsesslog {
        load.check()?;
        let (sessions, doubts) = loadgen::write_wsesslog(&load, BufWriter::new(create(path)?))?;
        warnings(&doubts).lines().for_each(tell);
        results.format.print(&json!({ "sessions": sessions, "warnings": doubts }), || {
            format!(
                "Wrote {sessions} sessions, for httperf --wsesslog={sessions},0,{}",
                path.display()
            )
        })?;
        return Ok(Exit::Fine);
    }
    if results.search {
        return search(
            &load,
            arguments.settings.requirements(),
            results.format,
            crate::stop_flag()?,
        );
    }

    let generator = Generator::new(&load)?;
    let hdr_log = results.hdr_log.as_deref().map(create).transpose()?;
    let show = |interval: &Interval| tell(text::second(interval));
    let watcher = (results.live || std::io::stderr().is_terminal()).then_some(&show as _);
    let mut report = generator.run_watched(crate::stop_flag()?, watcher)?;
    let (measurement, intervals) = (measurement(&report), report.interval_log.take());
    let requirements = arguments.settings.requirements();
    let missed = Vec::from_iter(requirements.iter().filter_map(|bound| bound.check(&measurement)));
    let exit = exit(&mut report, requirements, missed.is_empty());
    report.warnings.extend(missed);
    results.format.print(&report, || text::report(&report, results.latency))?;
    hdr_log.zip(intervals).map(|(mut file, log)| file.write_all(log.as_bytes())).transpose()?;
    if report.interrupted {
        return Err(Error::interrupted());
    }
    Ok(exit)
}

/// It adds a warning for each requirement that `are_met` cannot vouch for.
fn exit(report: &mut Report, requirements: &[Requirement], are_met: bool) -> Exit {
    let doubts = Vec::from_iter(
        requirements.iter().filter(|_| are_met).filter_map(|bound| bound.doubt(report)),
    );
    let had = |outcome| report.requests[outcome] > 0;
    let exit = match report.valid && had(Outcome::Ok) && !had(Outcome::Corrupt) && are_met {
        // Overload explains other failures, but not these.
        true if had(Outcome::Malformed) || had(Outcome::Truncated) || !doubts.is_empty() => {
            Exit::CannotTell
        }
        is_fine => Exit::fine_if(is_fine),
    };
    report.warnings.extend(doubts);
    exit
}

fn measurement(report: &Report) -> Measurement {
    let mut measurement = Measurement::default();
    report.record_in(&mut measurement);
    measurement
}

fn search(
    load: &Load,
    requirements: &[Requirement],
    format: Format,
    stop: &AtomicBool,
) -> Result<Exit> {
    let (target, mut tries) = (Search::target(requirements)?, Vec::new());
    let found = Search::run(load.rate.unwrap_or(Search::FIRST), &target, |rate| {
        let mut load = load.clone();
        load.rate = Some(rate);
        let report = Generator::new(&load)?.run(stop)?;
        if report.interrupted {
            return Err(Error::interrupted());
        }
        tell(text::attempt(rate, &report));
        let measurement = measurement(&report);
        tries.push(report);
        Ok(measurement)
    })?;
    let highest = found.highest.as_ref().map(|(rate, _)| rate.0);
    let at_highest =
        tries.iter().rposition(|report| highest.is_some() && report.offered_rps == highest);
    let exit =
        at_highest.map_or(Exit::Finding, |place| exit(&mut tries[place], requirements, true));
    let document = json!({ "highest_rate_rps": highest, "is_lower_bound": found.is_lower_bound, "tries": tries });
    let shown = at_highest.map(|place| &tries[place]).or(tries.last());
    format.print(&document, || text::search(&found, &target, shown))?;
    Ok(exit)
}
