//! One web trial, the same on every kind of target.

use std::net::SocketAddr;
use std::time::Duration;

use agent::Call;
use agent::requests::*;
use agent::spec::counters::{Counter, Readings};
use agent::spec::server::{Provisions, Server};
use agent::spec::{Fill, Isolation};
use loadgen::{Load, Outcome, Report};
use machines::{Machine, Outline};
use server_variants::Stats;
use trial::metrics::Role;
use trial::{Error, ErrorKind, Measurement, Result, metrics};

use super::kernel_tls::KernelTls;
use super::{capacity, judge, pressure, recovery, writes};
use crate::bench::Subject;

pub(super) struct WebTrial<'a, 'b> {
    pub(super) server: &'a Server,
    pub(super) provisions: &'a Provisions,
    pub(super) warmup: &'a Load,
    pub(super) load: &'a Load,
    /// What is sent after the window, to measure capacity.
    pub(super) flat_out: Option<&'a Load>,
    pub(super) fill: Option<&'a Fill>,
    /// The generator's threads; `None` for as many as it has CPUs to itself.
    pub(super) threads: Option<usize>,
    pub(super) traced: bool,
    pub(super) outline: &'a Outline,
    pub(super) subject: &'a Subject<'b>,
}

/// What was seen of the measured window.
pub(super) struct Window {
    pub(super) report: Report,
    pub(super) readings: Readings,
    server: ServerId,
    address: SocketAddr,
    /// The server's own counts before and after, if it keeps any.
    stats: Option<(Stats, Stats)>,
    trace: Option<Measurement>,
    /// Why the server was gone at the end, if it was.
    loss: Option<Error>,
}

/// A reading is taken a moment after it is due.
const READING_LAG_S: f64 = 0.05;

fn length(load: &Load) -> Duration {
    load.duration.map_or(Duration::ZERO, |span| span.0)
}

impl WebTrial<'_, '_> {
    pub(super) fn run(&self, machine: &mut Machine, measurement: &mut Measurement) -> Result<()> {
        let mut window = self.measure(machine, measurement)?;
        if let Some(loss) = window.loss.take() {
            // A kill may come after the window's last reading.
            let now = read_counters(machine, window.server).unwrap_or_default();
            let kills =
                Readings([&window.readings.0[..], &now.0].concat()).growth(Counter::OomKills);
            self.record_until_loss(window, measurement);
            measurement.set(&metrics::OOM_KILLS, kills.unwrap_or(f64::NAN));
            return Err(loss);
        }
        self.record(&window, measurement);
        // A gentle window may show no eviction from a full cache; the load after it then has to.
        let defers = self.flat_out.is_some()
            && window.trace.is_none()
            && pressure::read_too_little_to_tell(&window.readings);
        if self.outline.expects_pressure && !defers {
            pressure::judge(&window.readings, measurement);
        }
        judge::window(&window, self.outline.expects_pressure, self.writes(), measurement);
        if let Some(trace) = window.trace {
            // Tracing costs time, so only what it saw is kept.
            let untimed = [metrics::AVG_READ_KIB.name(), metrics::CACHE_MIB.name()];
            measurement.metrics.retain(|name, _| untimed.contains(&name.as_str()));
            measurement.series.clear();
            measurement.absorb(trace);
            return Ok(());
        }
        // A server that keeps copies reads files that the model does not know.
        let has_model = self.outline.expects_pressure && !self.server.writes();
        if has_model {
            self.model_the_cache(machine, &window.report, measurement)?;
            judge::against_lru(measurement, window.report.duration_s, self.writes());
        }
        self.load.drift.into_iter().for_each(|drift| recovery::record(drift, measurement));
        if let Some(load) = self.flat_out {
            let readings = self.measure_capacity(load, &window, machine, measurement)?;
            if self.outline.expects_pressure && defers {
                pressure::judge(&readings, measurement);
            }
        }
        // This look opens every file, and their inodes would push pages out of the cache. So it is last.
        if has_model {
            machine.throttle(false)?;
            let folder = machine.place.folder.clone();
            measurement.absorb(machine.server.call(WhatIsCached { folder })?);
        }
        Ok(())
    }

    /// It goes on from the state that the window left.
    fn measure_capacity(
        &self,
        load: &Load,
        &Window { server, address, .. }: &Window,
        machine: &mut Machine,
        measurement: &mut Measurement,
    ) -> Result<Readings> {
        let (agent, generator) = (machine.server.clone(), machine.generator.clone());
        let mut aimed = aimed(load, self.server, self.provisions, address);
        aimed.threads = self.threads.unwrap_or(machine.generator_threads);
        let request = SendLoad { load: generator.call(PrepareLoad { load: aimed.into() })? };
        machine.throttle(true)?;
        let sampler = agent.call(StartSampling { server, window: length(load) })?;
        let report =
            generator.call_watching(request, length(load) + load.timeout.0, Some(&*agent))?;
        let readings = agent.call(FinishSampling { sampler })?;
        capacity::record(&report, &readings, measurement);
        // If the server died, that is the cause to tell.
        agent.call(ServerStats { server }).map(|_| readings)
    }

    fn writes(&self) -> bool {
        self.provisions.room_to_write > 0
    }

    /// Starts the server, warms it up, and sends the load. Only what the target and the hooks
    /// have to say goes into `measurement`.
    fn measure(&self, machine: &mut Machine, measurement: &mut Measurement) -> Result<Window> {
        let (agent, generator) = (machine.server.clone(), machine.generator.clone());
        let Started { server, address, pid, lets_writeback_pass, .. } =
            start_server(self.server, self.provisions, machine, measurement)?;
        measurement.warnings.extend(lets_writeback_pass.then(writes::unthrottled_writeback));
        self.fill.map(|_| agent.call(PrepareFill { server })).transpose()?;
        // Each network namespace has its own count.
        let is_beside = matches!(machine.place.isolation, Isolation::SandboxBeside(_));
        let mut kernel_tls =
            KernelTls::watch(self.server, if is_beside { &*generator } else { &*agent })?;
        let programs_mib = machine.host.make_room_for_server()?;
        let threads = self.threads.unwrap_or(machine.generator_threads);
        let prepare = |load: &Load| {
            let mut load = aimed(load, self.server, self.provisions, address);
            load.threads = threads;
            // The cache model knows only whole files.
            load.lists_served = self.outline.expects_pressure && !load.is_video();
            generator.call(PrepareLoad { load: load.into() })
        };
        let send = |id, load: &Load| {
            generator.call_watching(
                SendLoad { load: id },
                length(load) + load.timeout.0,
                Some(&*agent),
            )
        };

        if self.warmup.count != Some(0) {
            let report = self.subject.untimed(|| send(prepare(self.warmup)?, self.warmup))?;
            // If the server died, that is the cause to tell.
            agent.call(ServerStats { server })?;
            check_warmup(&report, self.warmup)?;
            kernel_tls.check(&report)?;
            machine.host.refit_cache(programs_mib)?;
        }
        let stats_before = agent.call(ServerStats { server })?;
        let load = prepare(self.load)?;
        let tracer = self.traced.then(|| agent.call(StartTracing { server })).transpose()?;
        machine.throttle(true)?;
        let (report, mut readings, seen_by_host) =
            self.outline.hooks.around(&*agent, pid, measurement, || {
                let sampler = agent.call(StartSampling { server, window: length(self.load) })?;
                self.fill.map(|fill| agent.call(StartFill { fill: fill.clone() })).transpose()?;
                let window = machine.open_window(length(self.load))?;
                Ok((send(load, self.load)?, agent.call(FinishSampling { sampler })?, window))
            })?;
        readings.lower(Counter::CacheMib, programs_mib);
        if !self.writes() {
            readings.forget(&writes::COUNTERS);
        }
        measurement
            .absorb(seen_by_host.map(|window| window.close()).transpose()?.unwrap_or_default());
        machine.throttle(false)?;
        let stats = match agent.call(ServerStats { server }) {
            Err(loss) if loss.kind() == ErrorKind::Subject => {
                let loss = Some(loss);
                return Ok(Window {
                    report,
                    readings,
                    server,
                    address,
                    stats: None,
                    trace: None,
                    loss,
                });
            }
            stats_after => stats_before.zip(stats_after?),
        };
        measurement.set(
            &metrics::KERNEL_TLS,
            kernel_tls.check(&report)?.map_or(f64::NAN, |count| count as f64),
        );
        if let Some(fill) = self.fill {
            writes::record(fill, agent.call(FinishFill {})?, measurement);
        }
        let trace = tracer.map(|tracer| agent.call(FinishTracing { tracer })).transpose()?;
        Ok(Window { report, readings, server, address, stats, trace, loss: None })
    }

    fn record(
        &self,
        Window { report, readings, stats, .. }: &Window,
        measurement: &mut Measurement,
    ) {
        report.record_in(measurement);
        readings.record_in(measurement, length(self.load).as_secs() as usize);
        if let (Server::Own(variant), Some((before, after))) = (self.server, stats) {
            after.record_in(measurement, before, variant);
        }
        measurement.set(&metrics::WARMUP_REQUESTS, self.warmup.count.unwrap_or(0) as f64);
        // FreeBSD counts a process's reads but not their bytes, and vmstat knows no processes.
        let read = readings.growth(Counter::ServerBlocksIn).or(readings.growth(Counter::BlocksIn));
        if let Some(kib) = read.filter(|_| metrics::costs_hold(measurement)) {
            let ratio = kib * 1024.0 / report.window_body_bytes as f64;
            measurement.set(&metrics::DISK_BYTES_PER_BYTE_SERVED, ratio);
        }
    }

    /// Rates are over the time up to the last reply. Latencies are left out, since all that came
    /// after counts at the timeout.
    fn record_until_loss(&self, mut window: Window, measurement: &mut Measurement) {
        let Report { last_ok_s, duration_s, goodput_rps, throughput_mbps, .. } = window.report;
        window.readings.cut_at(last_ok_s + READING_LAG_S);
        self.record(&window, measurement);
        measurement.metrics.retain(|name, _| !Role::Cost.is_of(name) && !metrics::is_latency(name));
        measurement.set(&metrics::SERVED_FOR, last_ok_s);
        measurement.set(&metrics::GOODPUT, goodput_rps * duration_s / last_ok_s);
        measurement.set(&metrics::THROUGHPUT, throughput_mbps * duration_s / last_ok_s);
    }

    fn model_the_cache(
        &self,
        machine: &Machine,
        report: &Report,
        measurement: &mut Measurement,
    ) -> Result<()> {
        if let Some((cache_mib, recipe)) =
            measurement.get(&metrics::CACHE_MIB).zip(self.load.fileset.clone())
        {
            let replies =
                report.series.get(metrics::GOODPUT.name()).filter(|_| self.load.drift.is_some());
            let replies = replies.into_iter().flat_map(|series| series.values.iter().flatten());
            let (seconds, each_second) =
                (report.duration_s, replies.map(|&count| count as usize).collect());
            let replay = ReplayServed { recipe, cache_mib, seconds, each_second };
            measurement.absorb(machine.generator.call(replay)?);
        }
        Ok(())
    }
}

/// Adds an outside server's version to the environment.
pub(super) fn start_server(
    server: &Server,
    provisions: &Provisions,
    machine: &Machine,
    measurement: &mut Measurement,
) -> Result<Started> {
    let (place, provisions) = (machine.place.clone(), provisions.clone());
    let started = machine.server.call(StartServer { server: server.clone(), place, provisions })?;
    let key = format!("server.{}", server.parameters()["arch"]);
    measurement.environment.extend(started.version.clone().map(|version| (key, version)));
    Ok(started)
}

/// One reading. From the first on, a guest's ballast stays as it is.
pub(super) fn read_counters(machine: &Machine, server: ServerId) -> Result<Readings> {
    let sampler = machine.server.call(StartSampling { server, window: Duration::ZERO })?;
    let (mut readings, of_host) =
        (machine.server.call(FinishSampling { sampler })?, machine.host.counters()?);
    readings.0.iter_mut().for_each(|reading| reading.extend(&of_host));
    Ok(readings)
}

/// The load, for the server at that address.
pub(super) fn aimed(
    load: &Load,
    server: &Server,
    provisions: &Provisions,
    address: SocketAddr,
) -> Load {
    let mut load = load.clone();
    let host = server.preflight().and_then(|preflight| preflight.site.host.as_ref());
    load.headers.extend(host.map(|host| format!("Host: {host}")));
    let Some(identity) = &provisions.identity else {
        (load.url, load.tls) = (format!("http://{address}/"), Default::default());
        return load;
    };
    load.url = format!("https://{address}/");
    if server.shows_our_certificate() {
        (load.tls.cacert, load.tls.insecure) = (Some(identity.certificate.clone()), false);
    }
    // A user's own certificate is for a name that a target does not have.
    load.tls.insecure |= load.tls.cacert.is_none();
    load
}

fn check_warmup(report: &Report, warmup: &Load) -> Result<()> {
    let asked = warmup.count.unwrap_or(0);
    if report.requests[Outcome::Ok] == asked {
        return Ok(());
    }
    let kind = if report.requests[Outcome::ClientLimit] > 0 {
        ErrorKind::Environment
    } else {
        ErrorKind::Subject
    };
    Err(Error::new(
        kind,
        format!(
            "the warm-up of {asked} requests did not succeed: {}",
            judge::told(&report.failures)
        ),
    ))
}
