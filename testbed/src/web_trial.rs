//! One web trial, the same on every kind of target.

use std::time::Duration;

use loadgen::{Load, Outcome, Report};
use server_variants::Stats;
use trial::units::rounded_size;
use trial::{Better, Error, ErrorKind, Measurement, Metric, Result, Warning, environment};

use crate::agent::{Call, Request, Started};
use crate::counters::{Counter, Readings};
use crate::server::Server;
use crate::target::{Host, Outline};
use crate::{cache_model, pressure};

/// The machine's own background reads are tolerated up to this share of the server's.
const FOREIGN_READS_TOLERATED: f64 = 0.1;
const NEGLIGIBLE_KIB_PER_S: f64 = 1024.0;
const CPU_BOUND_SHARE: f64 = 0.9;

pub(crate) struct WebTrial<'a> {
    pub(crate) server: &'a Server,
    pub(crate) warmup: &'a Load,
    pub(crate) load: Load,
    /// `None` for as many as the generator has CPUs to itself.
    pub(crate) threads: Option<usize>,
    pub(crate) traced: bool,
}

impl WebTrial<'_> {
    pub(crate) fn measure(
        &self,
        host: &mut dyn Host,
        outline: &Outline,
        measurement: &mut Measurement,
    ) -> Result<()> {
        let (server, generator, place) =
            (host.server_agent(), host.generator_agent(), host.place().clone());

        let Started { address, version } = server
            .call(Request::StartServer { server: self.server.clone(), place: place.clone() })?;
        measurement.environment.extend(
            version
                .map(|version| (format!("server.{}", self.server.parameters()["arch"]), version)),
        );
        let aimed = |load: &Load| {
            let mut load = load.clone();
            load.url = format!("http://{address}/");
            load.threads = self.threads.unwrap_or(host.generator_threads());
            // The cache model knows only whole files.
            load.lists_served = outline.expects_pressure && !load.is_video();
            Request::PrepareLoad(load.into())
        };
        let (warmup, load) = (aimed(self.warmup), aimed(&self.load));
        let send = |load: &Load| {
            let longest = load.duration.map_or(Duration::ZERO, |span| span.0) + load.timeout.0;
            generator.call_watching::<Report>(Request::SendLoad, longest, Some(&*server))
        };

        if self.warmup.count != Some(0) {
            generator.call::<()>(warmup)?;
            let report = send(self.warmup)?;
            server.call::<Option<Stats>>(Request::ServerStats)?;
            check_warmup(&report, self.warmup)?;
        }
        let stats_before: Option<Stats> = server.call(Request::ServerStats)?;
        generator.call::<()>(load)?;
        let window = self.load.duration.map_or(Duration::ZERO, |span| span.0);
        if self.traced {
            server.call::<()>(Request::StartTracing { folder: place.folder.clone() })?;
        }
        host.throttle(true)?;
        let (report, readings) = outline.hooks.around(&*server, measurement, || {
            server.call::<()>(Request::StartSampling(window))?;
            host.open_window(window)?;
            Ok((send(&self.load)?, server.call::<Readings>(Request::FinishSampling)?))
        })?;
        host.record_window(measurement)?;
        host.throttle(false)?;
        let stats: Option<Stats> = server.call(Request::ServerStats)?;

        report.record_in(measurement);
        readings.record_in(measurement, window.as_secs() as usize);
        if let (Server::Own(variant), Some(stats), Some(before)) =
            (self.server, stats, stats_before)
        {
            stats.record_in(measurement, &before, variant);
        }
        let warmup_requests = self.warmup.count.unwrap_or(0) as f64;
        measurement
            .record("warmup_requests", Metric::explaining(warmup_requests, "", Better::None));
        judge(&report, &readings, outline.expects_pressure, measurement);
        allow_for_emulation(measurement);
        if self.traced {
            // Tracing costs time, so only what it saw is kept.
            measurement
                .metrics
                .retain(|name, _| ["avg_read_kib", "cache_mib"].contains(&name.as_str()));
            measurement.series.clear();
            measurement.absorb(server.call(Request::FinishTracing)?);
        } else if let Some(cache_mib) =
            measurement.value("cache_mib").filter(|_| outline.expects_pressure)
        {
            measurement.absorb(server.call(Request::WhatIsCached { folder: place.folder })?);
            measurement.absorb(
                generator.call(Request::ReplayServed { cache_mib, seconds: report.duration_s })?,
            );
            cache_model::judge(measurement, report.duration_s);
        }
        Ok(())
    }
}

fn check_warmup(report: &Report, warmup: &Load) -> Result<()> {
    let asked = warmup.count.unwrap_or(0);
    if report.requests[Outcome::Ok] == asked {
        return Ok(());
    }
    let outcomes: Vec<_> = report
        .requests
        .iter()
        .filter(|&(_, count)| count > 0)
        .map(|(outcome, count)| format!("{count} {outcome}"))
        .collect();
    let kind = if report.requests[Outcome::ClientLimit] > 0 {
        ErrorKind::Environment
    } else {
        ErrorKind::Subject
    };
    Err(Error::new(
        kind,
        format!("the warm-up of {asked} requests did not succeed: {}", outcomes.join(", ")),
    ))
}

fn judge(
    report: &Report,
    readings: &Readings,
    expects_pressure: bool,
    measurement: &mut Measurement,
) {
    let machine_kib = readings.growth(Counter::BlocksIn);
    let server_kib = readings.growth(Counter::ServerBlocksIn);
    // FreeBSD counts a process's reads but not their bytes, and vmstat knows no processes.
    if let Some(kib) = server_kib.or(machine_kib) {
        let ratio = kib * 1024.0 / report.window_body_bytes as f64;
        measurement
            .record("disk_bytes_per_byte_served", Metric::headline(ratio, "", Better::Lower));
    }
    if let (Some(machine), Some(server)) = (machine_kib, server_kib)
        && machine - server
            > (FOREIGN_READS_TOLERATED * server).max(NEGLIGIBLE_KIB_PER_S * report.duration_s)
    {
        let message = format!(
            "something besides the server read {} from disk",
            rounded_size((machine - server) as u64 * 1024)
        );
        measurement.warn(Warning::new(
            "other-disk-reads",
            message,
            "stop other work, or go by server_blocks_in_per_s",
        ));
    }
    if expects_pressure {
        pressure::judge(readings, measurement);
    }
    let wrong = [Outcome::Corrupt, Outcome::Malformed]
        .map(|outcome| report.requests[outcome])
        .iter()
        .sum::<u64>();
    if wrong > 0 {
        measurement.fail(format!("the server sent {wrong} replies with the wrong bytes"));
    }
}

fn allow_for_emulation(measurement: &mut Measurement) {
    if measurement.environment.get(environment::EMULATED).is_none_or(|emulated| emulated != "yes") {
        return;
    }
    let busy: f64 = ["cpu_user_share", "cpu_system_share"]
        .iter()
        .filter_map(|name| measurement.value(name))
        .sum();
    if busy.max(measurement.value("server_cpu_cores").unwrap_or(0.0)) > CPU_BOUND_SHARE {
        let message =
            "the emulated CPU was the bottleneck, so this throughput would not hold on a real one";
        measurement.warn(Warning::new(
            "emulated-cpu-bound",
            message,
            "throttle the disk more, or use KVM",
        ));
    }
}
