//! Asks a server in its preflight for the set's URLs, as the trials will.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;

use fileset::{Recipe, Url};
use loadgen::{Generator, Load, Order};
use trial::units::Span;
use trial::{Error, Result};

use super::locked;
use super::root::{Root, STAND_IN_BYTES};
use crate::agent::requests::TryServer;
use crate::spec::server::text::site_names;
use crate::spec::server::{Site, Unserved};
use crate::sys;
use crate::wait::check_stop;

/// Few enough for any `limit_conn` that the trials' own warm-up would pass.
const CONNECTIONS: usize = 4;
const TIMEOUT: Span = Span::from_millis(3000);
const LONGEST_BATCH: Span = Span::from_millis(300_000);
const MOST_IN_A_BATCH: usize = 10_000;
const MOST_PASSES: usize = 5;
const MOST_EXPLAINED: usize = 10;
const USUAL_PORTS: [u16; 2] = [80, 443];

pub(super) struct Client<'a> {
    pub(super) request: &'a TryServer,
    pub(super) root: &'a Mutex<Root>,
    pub(super) stop: &'a AtomicBool,
}

/// One way to ask the server.
#[derive(Clone)]
struct Way {
    listener: SocketAddr,
    is_tls: bool,
    host: Option<String>,
}

#[derive(Default)]
struct Replies {
    /// The places of the URLs that were answered with their own stand-ins.
    served: BTreeSet<usize>,
    /// What became of the first request that failed.
    failure: Option<String>,
}

/// An address at which this network reaches the listener.
pub(super) fn reach(listener: SocketAddr) -> io::Result<SocketAddr> {
    if listener.ip().is_unspecified() {
        return Ok((Ipv4Addr::LOCALHOST, listener.port()).into());
    }
    sys::network::welcome_server(listener.ip()).map(|()| listener)
}

impl Client<'_> {
    /// `placeholder` is what `{address}:{port}` stood for.
    pub(super) fn find_site(
        &self,
        listeners: Vec<SocketAddr>,
        placeholder: SocketAddr,
    ) -> Result<(Site, Vec<Unserved>)> {
        let has_own_ports = self.request.server.has_own_ports();
        let way = match has_own_ports {
            true => self.choose(self.ways(listeners)?)?,
            false => Way {
                listener: placeholder,
                is_tls: !self.request.server.tls().is_off(),
                host: None,
            },
        };
        // A server may fail for a while, as one does that has run out of descriptors.
        let mut unserved = Vec::from_iter(0..self.request.urls.len());
        for _ in 0..MOST_PASSES {
            let served = self.ask(&way, &unserved)?.served;
            unserved.retain(|place| !served.contains(place));
            if served.is_empty() {
                break;
            }
        }
        let mut groups = BTreeMap::<String, Vec<usize>>::new();
        for place in unserved {
            groups.entry(prefix(&self.request.urls[place])).or_default().push(place);
        }
        let mut groups = Vec::from_iter(groups);
        groups.sort_by_key(|(_, urls)| std::cmp::Reverse(urls.len()));
        let explained = |(rank, (prefix, urls)): (usize, (String, Vec<usize>))| {
            let outcome = if rank < MOST_EXPLAINED {
                self.ask(&way, &urls[..1])?.outcome()
            } else {
                String::new()
            };
            Ok(Unserved { prefix, outcome, urls })
        };
        let unserved = groups.into_iter().enumerate().map(explained).collect::<Result<_>>()?;
        let Way { listener, is_tls, host } = way;
        Ok((
            Site { listener: has_own_ports.then_some(listener), is_tls, host, ..Site::default() },
            unserved,
        ))
    }

    /// Each listener, with TLS and without, by each of its sites' names if the requests have none.
    fn ways(&self, mut listeners: Vec<SocketAddr>) -> Result<Vec<Way>> {
        let TryServer { server, load, urls, port, .. } = self.request;
        let all = Vec::from_iter(listeners.iter().map(SocketAddr::to_string)).join(", ");
        listeners.retain(|one| {
            (one.is_ipv4() || one.ip().is_unspecified())
                && port.is_none_or(|port| port == one.port())
        });
        listeners
            .sort_by_key(|one| (!USUAL_PORTS.contains(&one.port()), one.port(), one.is_ipv6()));
        listeners.dedup_by(|later, first| later.port() == first.port() && later.is_ipv6());
        if listeners.is_empty() {
            let port = port.map_or(String::new(), |port| format!(" with port {port}"));
            return Err(Error::input(format!(
                "the load needs an IPv4 address{port}, and the configuration listens only on {all}"
            )));
        }
        let has_hosts = load.host_header().is_some() || urls.iter().any(|url| url.host().is_some());
        let names = site_names(&locked(self.root).code).into_iter().filter(|_| !has_hosts);
        let mut hosts = Vec::from_iter(names.map(Some));
        hosts.push(None);
        let schemes = [false, true].into_iter().filter(|&is_tls| is_tls || server.tls().is_off());
        let sockets = Vec::from_iter(
            listeners
                .iter()
                .flat_map(|&listener| schemes.clone().map(move |is_tls| (listener, is_tls))),
        );
        let of_host = |host: Option<String>| {
            sockets.iter().map(move |&(listener, is_tls)| Way {
                listener,
                is_tls,
                host: host.clone(),
            })
        };
        Ok(hosts.into_iter().flat_map(of_host).collect())
    }

    /// The one way that leads to files. Where several lead to different sites, it asks.
    fn choose(&self, ways: Vec<Way>) -> Result<Way> {
        let (mut working, mut outcomes) = (Vec::<Way>::new(), BTreeMap::new());
        for way in ways {
            // A named site comes before the default one, and the usual ports before any other.
            let gives_way = |first: &Way| {
                first.host.is_some() && way.host.is_none()
                    || first.host == way.host
                        && USUAL_PORTS.contains(&first.listener.port())
                        && !USUAL_PORTS.contains(&way.listener.port())
            };
            if working.iter().any(gives_way) {
                continue;
            }
            let known = locked(self.root).stand_ins.len();
            let replies = self.ask(&way, &self.request.sample)?;
            let has_other_files = locked(self.root).stand_ins.len() > known;
            if replies.served.is_empty() {
                outcomes
                    .entry((way.listener.port(), way.is_tls))
                    .or_insert_with(|| replies.outcome());
            } else if has_other_files || working.iter().all(|first| first.host != way.host) {
                working.push(way);
            }
        }
        let told = |way: &Way| {
            format!(
                "{}port {}",
                way.host.as_ref().map_or(String::new(), |host| format!("{host} on ")),
                way.listener.port()
            )
        };
        match &working[..] {
            [only] => Ok(only.clone()),
            [] => {
                let each = outcomes.iter().map(|((port, is_tls), outcome)| {
                    format!(
                        "\n  on port {port}{}, a request {outcome}",
                        if *is_tls { " with TLS" } else { "" }
                    )
                });
                Err(Error::input(format!(
                    "the configuration sends none of the files that were asked for:{}",
                    String::from_iter(each)
                )))
            }
            several => Err(Error::input(format!(
                "which site is to be measured? The configuration sends files as {}. Name one with --host and --port \
                 (in an experiment, `headers = [\"Host: NAME\"]` in [load], and `port` in [[server]])",
                Vec::from_iter(several.iter().map(told)).join(", and as ")
            ))),
        }
    }

    fn ask(&self, way: &Way, places: &[usize]) -> Result<Replies> {
        let urls =
            Vec::from_iter(places.iter().map(|&place| (place, self.request.urls[place].clone())));
        // A server looks for a folder's index only if the folder is there, and asking for the index by name makes it.
        let by_name = |(place, url): &(usize, Url)| {
            url.is_of_a_folder()
                .then(|| (*place, Url::new(url.host().unwrap_or_default(), &url.file())))
        };
        self.ask_in_batches(way, urls.iter().filter_map(by_name).collect())?;
        self.ask_in_batches(way, urls)
    }

    /// A path that the server looks up tells its file only by its last part, so a batch has each name once.
    fn ask_in_batches(&self, way: &Way, urls: Vec<(usize, Url)>) -> Result<Replies> {
        let (mut namesakes, mut batches) = (HashMap::new(), Vec::<Vec<_>>::new());
        for (place, url) in urls {
            let file = PathBuf::from(url.file());
            let earlier =
                namesakes.entry(file.file_name().unwrap_or_default().to_owned()).or_insert(0);
            batches.resize(batches.len().max(*earlier + 1), Vec::new());
            batches[*earlier].push((place, url, file));
            *earlier += 1;
        }
        let (address, mut replies) = (reach(way.listener)?, Replies::default());
        for batch in batches.iter().flat_map(|batch| batch.chunks(MOST_IN_A_BATCH)) {
            let named =
                |(.., file): &(_, _, PathBuf)| Some((file.file_name()?.to_owned(), file.clone()));
            locked(self.root).wanted = batch.iter().filter_map(named).collect();
            let load =
                self.load(way, address, batch.iter().map(|(_, url, _)| url.clone()).collect());
            let report = Generator::new(&load)?.run(self.stop)?;
            check_stop(self.stop)?;
            if report.requests.scheduled < batch.len() as u64 {
                return Err(Error::input(format!(
                    "the server took over {LONGEST_BATCH} for {} requests; lift its limit on their rate",
                    batch.len()
                )));
            }
            let root = locked(self.root);
            let served = report.served.iter().flatten().map(|&file| &batch[file as usize]);
            replies.served.extend(
                served.filter(|(.., file)| root.found.contains(file)).map(|(place, ..)| place),
            );
            replies.failure =
                replies.failure.or(report.failures.into_iter().next().map(|failure| failure.cause));
        }
        locked(self.root).wanted.clear();
        Ok(replies)
    }

    fn load(&self, way: &Way, address: SocketAddr, urls: Vec<Url>) -> Load {
        let trials = &self.request.load;
        let mut load =
            Load::new(format!("{}://{address}/", if way.is_tls { "https" } else { "http" }));
        load.headers = trials
            .headers
            .iter()
            .cloned()
            .chain(way.host.iter().map(|host| format!("Host: {host}")))
            .collect();
        (load.http2, load.tls.insecure) = (trials.http2, way.is_tls);
        (load.count, load.duration, load.timeout) =
            (Some(urls.len() as u64), Some(LONGEST_BATCH), TIMEOUT);
        (load.fileset, load.order) = (Some(Recipe::of_urls(urls, STAND_IN_BYTES)), Order::InTurn);
        (load.connections, load.lists_served, load.verify) =
            (Some(CONNECTIONS), true, loadgen::Verify::NONE);
        load
    }
}

impl Replies {
    /// Completes "a request …".
    fn outcome(self) -> String {
        self.failure.unwrap_or("got a redirect, or a reply that was not its own file".into())
    }
}

/// The host and the first folder, or else the extension. The rest of a path may be a token.
fn prefix(url: &Url) -> String {
    let (host, target) = (url.host().unwrap_or_default(), url.target());
    match (target.split_once('/'), target.rsplit_once('.')) {
        _ if target.is_empty() => format!("{host}/"),
        (Some((folder, _)), _) => format!("{host}/{folder}/*"),
        (None, Some((_, extension))) => format!("{host}/*.{extension}"),
        (None, None) => format!("{host}/*"),
    }
}
