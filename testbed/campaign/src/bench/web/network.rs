//! A web trial with distant clients, in a guest's virtual time: downloads from the server, and
//! transfers in which it would be the receiver.

use std::net::SocketAddr;
use std::time::Duration;

use agent::Call;
use agent::requests::{CrossLink, PrepareLoad, SendLoad, ServerStats, Started};
use agent::spec::counters::{Counter, Readings};
use agent::spec::server::Server;
use agent::spec::{Bulk, Crossed, Crossing, Network, Traffic};
use fileset::{Fetch, Random};
use loadgen::Load;
use machines::{Machine, Outline};
use trial::environment::{CLOCK, VIRTUAL};
use trial::metrics::{self, Description};
use trial::units::{Share, Span};
use trial::{Benchmark, Error, Measurement, Result, Warning, codes};

use super::window::{aimed, read_counters, start_server};
use super::workload::LOSS_BRANCH;
use super::{Workload, judge};
use crate::bench::{Bench, Needs, Subject};

/// Each is a name, a size, and the connections that even out the losses. The small one fits a first
/// window of ten segments, and the large one takes slow start through seven round trips.
const REPLIES: [(&str, u64, u64); 2] = [("small", 10 << 10, 60), ("large", 2_000_000, 10)];
const CONNECTIONS_WITHOUT_LOSS: u64 = 3;
/// The tail is that of small replies under this loss, unless the network has its own. The 99th
/// percentile is then the third slowest reply.
const TAIL_LOSS: Share = Share(0.01);
const TAIL_REPLIES: u64 = 250;
/// With less, a transfer would end before the receive buffer has been tuned.
const BULK: Bulk = Bulk {
    bytes: 4_000_000,
    is_upload: false,
    receive_buffer: None,
    send_buffer: None,
    sender_mtu: None,
};
/// It loses a dozen segments or more.
const LOSSY_BULK: Bulk = Bulk { bytes: 2_000_000, ..BULK };
/// A server with very many connections may give each as little.
const SEND_BUFFER: usize = 8 << 10;
/// Every kernel lets a program ask for this much.
const RECEIVE_BUFFER: usize = 128 << 10;
const USUAL_MTU: u16 = 1500;
const JUMBO_MTU: u16 = 9000;
/// This is the guest's time, and the other is the host's.
const TIMEOUT: Span = Span::from_millis(3_600_000);
const LONGEST_CROSSING: Duration = Duration::from_secs(600);
const TYPICAL_TIME: Duration = Duration::from_secs(20);

pub(super) struct DistantClients<'a> {
    pub(super) workload: &'a Workload,
    pub(super) server: &'a Server,
    pub(super) network: Network,
}

impl Bench for DistantClients<'_> {
    fn benchmark(&self) -> Benchmark {
        let mut benchmark =
            self.workload.benchmark("web", self.server, ("clock", "network".into()));
        benchmark.parameters.insert("network".into(), self.network.to_string());
        benchmark
    }

    fn needs(&self, _cache_bytes: u64) -> Needs {
        let mut needs = self.workload.needs(self.server, false);
        // A server's logs stay in memory, since the clock races while anything waits for a disk.
        needs.equipment.writable_disk = false;
        needs
    }

    fn typical_time(&self, outline: &Outline) -> Result<Duration> {
        Ok(2 * outline.typical_start + TYPICAL_TIME)
    }

    fn measure(&self, subject: &Subject) -> Result<Measurement> {
        subject.trial(|machine, measurement| {
            measurement.environment.insert(CLOCK.into(), VIRTUAL.into());
            let provisions = self.workload.provisions(self.server, machine)?;
            let started = start_server(self.server, &provisions, machine, measurement)?;
            let aim = |load: &Load, address| aimed(load, self.server, &provisions, address);
            let mut link =
                Link { bench: self, machine, measurement, crossings: 0, took: Duration::ZERO };
            for (name, bytes, with_loss) in REPLIES {
                let count = requests(&self.network, with_loss);
                let times = link.download((name, bytes, count), self.network, &started, &aim)?;
                link.record_means(name, &times);
            }
            for mtu in [USUAL_MTU, JUMBO_MTU] {
                for receive_buffer in [None, Some(RECEIVE_BUFFER)] {
                    for is_upload in [true, false] {
                        link.receive(Bulk { is_upload, receive_buffer, ..BULK }, mtu)?;
                    }
                }
            }
            let lossy = Network { loss: self.network.loss.or(Some(TAIL_LOSS)), ..self.network };
            let times =
                link.download(("tail", REPLIES[0].1, TAIL_REPLIES), lossy, &started, &aim)?;
            let mut slowest = Vec::from_iter(times.iter().map(|[_, last]| last.as_secs_f64()));
            slowest.sort_by(|a, b| b.total_cmp(a));
            let p99 = slowest.get(slowest.len() / 100).map_or(f64::NAN, |seconds| 1e6 * seconds);
            link.measurement.set(&metrics::LATENCY_P99, p99);
            // A crossing's place decides its losses, so these come last, and leave stored trials comparable.
            for is_upload in [true, false] {
                link.receive(Bulk { is_upload, sender_mtu: Some(USUAL_MTU), ..BULK }, JUMBO_MTU)?;
            }
            for (name, send_buffer) in [("lossy", None), ("lossy-sndbuf", Some(SEND_BUFFER))] {
                let bulk = Bulk { send_buffer, ..LOSSY_BULK };
                link.time(bulk, (lossy, USUAL_MTU), &metrics::SEND_TIME, name)?;
            }
            Ok(())
        })
    }
}

/// Those for one reply, two on each connection.
fn requests(network: &Network, connections_with_loss: u64) -> u64 {
    2 * if network.loss.is_some() { connections_with_loss } else { CONNECTIONS_WITHOUT_LOSS }
}

impl Workload {
    /// `None` if it has no network.
    pub(crate) fn requests_over_network(&self) -> Option<u64> {
        let network = self.settings.network.as_ref()?;
        Some(
            REPLIES.iter().map(|&(.., with_loss)| requests(network, with_loss)).sum::<u64>()
                + TAIL_REPLIES,
        )
    }

    /// The file that is nearest to that size, or so much of its start if it is far larger.
    fn reply_of(&self, bytes: u64) -> Fetch {
        let distance = |size: u64| (size.max(1) as f64 / bytes as f64).ln().abs();
        let sizes = (0..).zip(self.catalog.sizes().iter().copied());
        let (file, size) =
            sizes.min_by(|a, b| distance(a.1).total_cmp(&distance(b.1))).unwrap_or_default();
        Fetch { file, offset: 0, length: if size > 2 * bytes { bytes } else { size } }
    }
}

struct Link<'a> {
    bench: &'a DistantClients<'a>,
    machine: &'a Machine,
    measurement: &'a mut Measurement,
    crossings: u8,
    took: Duration,
}

impl Link<'_> {
    /// Each connection asks for the reply twice: when it is new, and when it has been used. It
    /// returns the times to the first and the last byte of each.
    fn download(
        &mut self,
        (name, bytes, requests): (&str, u64, u64),
        network: Network,
        started: &Started,
        aim: &dyn Fn(&Load, SocketAddr) -> Load,
    ) -> Result<Vec<[Duration; 2]>> {
        let (DistantClients { workload, .. }, agent) = (self.bench, &self.machine.server);
        let SocketAddr::V4(server) = started.address else {
            return Err(Error::input("a `network` carries IPv4; have the server listen on that"));
        };
        let fetch = workload.reply_of(bytes);
        let mut load = workload.load_of(&[fetch; 2], &workload.load.flat_out(1));
        (load.duration, load.timeout, load.fail_fast) = (None, TIMEOUT, true);
        // The disk's time is the host's, so the file is read before the link is up.
        let warmup = agent.call(PrepareLoad { load: aim(&load, started.address).into() })?;
        let report = agent.call_watching(SendLoad { load: warmup }, LONGEST_CROSSING, None)?;
        agent.call(ServerStats { server: started.server })?;
        judge::require_success(&report)?;

        let mut load = workload.load_of(&vec![fetch; requests as usize], &load);
        (load.requests_per_connection, load.lists_times) = (Some(2), true);
        let mut load = aim(&load, (Crossing::far_address(self.crossings), server.port()).into());
        // The certificate is not for the link's address, and the warm-up has checked it.
        (load.tls.cacert, load.tls.insecure) = (None, load.url.starts_with("https"));
        let traffic = Traffic::Requests { load: load.into(), server };
        let before = read_counters(self.machine, started.server)?;
        let Some(Crossed { times, .. }) =
            self.cross(traffic, (network, USUAL_MTU), name, requests)?
        else {
            return Ok(Vec::new());
        };
        let readings =
            Readings([before.0, read_counters(self.machine, started.server)?.0].concat());
        if readings.growth(Counter::BlocksIn) > Some(0.0) {
            let remedy = "have it serve from the page cache, without direct I/O";
            self.leave_unassessed(
                "the server waited for its disk, whose time is the host's",
                remedy,
            );
        }
        self.record(&metrics::REPLY_KIB, name, fetch.length as f64 / 1024.0);
        Ok(times)
    }

    fn record_means(&mut self, name: &str, times: &[[Duration; 2]]) {
        for (turn, age) in ["new", "used"].into_iter().enumerate() {
            for (end, metric) in [metrics::FIRST_BYTE, metrics::LAST_BYTE].iter().enumerate() {
                let sum: Duration = times.iter().skip(turn).step_by(2).map(|both| both[end]).sum();
                let mean_ms = 1000.0 * sum.as_secs_f64() / (times.len() / 2) as f64;
                self.record(metric, &format!("{name}-{age}"), mean_ms);
            }
        }
    }

    fn receive(&mut self, bulk: Bulk, mtu: u16) -> Result<()> {
        let name = format!(
            "{}{}-mtu{}{mtu}",
            if bulk.is_upload { "upload" } else { "fetch" },
            if bulk.receive_buffer.is_some() { "-rcvbuf" } else { "" },
            bulk.sender_mtu.map_or(String::new(), |own| format!("{own}-to-")),
        );
        self.time(bulk, (self.bench.network, mtu), &metrics::RECEIVE_TIME, &name)
    }

    fn time(
        &mut self,
        bulk: Bulk,
        path: (Network, u16),
        metric: &Description,
        name: &str,
    ) -> Result<()> {
        if let Some(Crossed { times, .. }) = self.cross(Traffic::Bulk(bulk), path, name, 1)? {
            self.record(metric, name, 1000.0 * times[0][1].as_secs_f64());
        }
        Ok(())
    }

    /// Sends traffic of so many transfers, which must all succeed. `None` if the kernel can have no link.
    fn cross(
        &mut self,
        traffic: Traffic,
        (network, mtu): (Network, u16),
        name: &str,
        transfers: u64,
    ) -> Result<Option<Crossed>> {
        let seed = Random::new(self.bench.workload.seed).bits(LOSS_BRANCH);
        let crossing = Crossing { network, mtu, seed, number: self.crossings, traffic }.into();
        self.crossings += 1;
        match self.machine.server.call_watching(CrossLink { crossing }, LONGEST_CROSSING, None)? {
            Ok(crossed) if crossed.times.len() as u64 == transfers => {
                self.took += crossed.took;
                self.measurement.set(&metrics::VIRTUAL_TIME, self.took.as_secs_f64());
                let each = crossed.retransmissions as f64 / transfers as f64;
                self.record(&metrics::RETRANSMISSIONS, name, each);
                Ok(Some(crossed))
            }
            Ok(Crossed { failures, .. }) => Err(Error::subject(format!(
                "not every request succeeded over the link: {}",
                judge::told(&failures)
            ))),
            Err(option) => {
                let remedy = "build that in, or give the kernel's `modules`";
                self.leave_unassessed(&format!("the kernel lacks {option}"), remedy);
                Ok(None)
            }
        }
    }

    fn leave_unassessed(&mut self, reason: &str, remedy: &str) {
        if !judge::has(self.measurement, codes::NOTHING_ASSESSED) {
            let message = format!("the network was not assessed, since {reason}");
            self.measurement.warn(Warning::invalidating(codes::NOTHING_ASSESSED, message, remedy));
        }
    }

    fn record(&mut self, metric: &Description, part: &str, value: f64) {
        self.measurement.record(&format!("{}/{part}", metric.name()), metric.with_value(value));
    }
}
