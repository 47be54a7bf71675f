//! From a job to its measurement.

use analysis::RunId;
use loadgen::{Load, Report, Search};
use trial::{Better, Measurement, Metric, Result, Status, Trial, Warning};

use super::Runner;
use crate::check_stop;
use crate::job::Job;
use crate::server::Server;
use crate::target::{self, Host, Outline};
use crate::web_trial::WebTrial;

impl Runner<'_> {
    pub(super) fn do_job(&self, target: usize, job: Job) -> Result<Measurement> {
        match job {
            Job::Web { server, rate, traced } => {
                let mut measurement =
                    self.measure_web(target, server, self.workload.measured(rate), traced)?;
                let requirements =
                    self.workload.settings.load.requirements().iter().filter(|_| !traced);
                let missed: Vec<_> =
                    requirements.filter_map(|bound| bound.check(&measurement)).collect();
                measurement.warnings.extend(missed);
                Ok(measurement)
            }
            Job::Command(command) => {
                self.measure(target, |host, outline, found| command.measure(host, outline, found))
            }
            Job::Search(server) => self.search(target, server),
            Job::Probe(probe) => {
                let mut found = self
                    .measure(target, |host, outline, found| probe.measure(host, outline, found))?;
                probe.say_how_to_reproduce(self.subjects[target].target.identity(), &mut found);
                Ok(found)
            }
        }
    }

    /// Each try starts from the known state. The result is that of the highest rate that passed.
    fn search(&self, target: usize, server: &Server) -> Result<Measurement> {
        let requirements = Search::target(self.workload.settings.load.requirements())?;
        let (mut last, mut broken) = (Measurement::default(), None);
        let found = Search::run(Search::FIRST, &requirements, |rate| {
            last = self.measure_web(target, server, self.workload.measured(rate), false)?;
            broken = broken.take().or((last.status == Status::Failed).then(|| last.clone()));
            Ok(last.clone())
        })?;
        // A server that died or sent wrong bytes did not merely miss the target.
        if let Some(measurement) = broken {
            return Ok(measurement);
        }
        let Some((rate, mut measurement)) = found.highest else {
            if last.status == Status::Ok {
                last.fail("no rate met the requirements");
            }
            return Ok(last);
        };
        measurement.metrics.values_mut().for_each(|metric| metric.headline = false);
        measurement.record("highest_rate_rps", Metric::headline(rate.0, "1/s", Better::Higher));
        if found.is_lower_bound {
            let message = format!(
                "the trials above {rate} requests a second were invalid, so the server may do more"
            );
            measurement.warn(Warning::invalidating(
                "search-cut-short",
                message,
                "run at such a rate to see why",
            ));
        }
        Ok(measurement)
    }

    pub(super) fn measure_web(
        &self,
        target: usize,
        server: &Server,
        load: Load,
        traced: bool,
    ) -> Result<Measurement> {
        let (warmup, threads) =
            (&self.subjects[target].warmup, self.workload.settings.load.threads);
        let trial = WebTrial { server, warmup, load, threads, traced };
        self.measure(target, |host, outline, measurement| trial.measure(host, outline, measurement))
    }

    fn measure(
        &self,
        target: usize,
        work: impl Fn(&mut dyn Host, &Outline, &mut Measurement) -> Result<()>,
    ) -> Result<Measurement> {
        check_stop(self.stop)?;
        let is_new_turn = self.turn.replace(Some(target)) != Some(target);
        let target = self.subjects[target].target.as_ref();
        if is_new_turn {
            target.begin_turn()?;
        }
        target::measure(target, self.stop, &mut |host, measurement| {
            work(host, target.outline(), measurement)
        })
    }

    /// It is for other tools, so it goes into a file of its own.
    pub(super) fn set_aside_interval_log(&self, run: RunId, trial: &mut Trial) -> Result<()> {
        let Some(log) = trial.measurement.attachments.remove(Report::INTERVAL_LOG) else {
            return Ok(());
        };
        let plain = |text: &str| text.replace('%', "%25").replace('/', "%2F");
        let folder = self
            .options
            .store
            .with_extension("logs")
            .join(format!("run-{run}"))
            .join(format!("on-{}", plain(&trial.label)));
        fs_err::create_dir_all(&folder)?;
        let name =
            format!("{}-{}.hlog", plain(&trial.benchmark.name.replace('/', "-")), trial.repeat);
        Ok(fs_err::write(folder.join(name), log)?)
    }
}
