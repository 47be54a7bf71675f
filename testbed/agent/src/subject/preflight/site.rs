//! Which of a configuration's sites takes the load.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::path::PathBuf;

use trial::{Error, Result};

use super::client::{Client, Way};
use super::locked;
use crate::protocol::requests::TryServer;
use crate::spec::server::text::site_names;

const USUAL_PORTS: [u16; 2] = [80, 443];

/// A way that leads to files, and the folders in which the server then looks for one.
type Working = (Way, BTreeSet<PathBuf>);

/// What only the machine itself can reach, such as a proxy's origin, comes last.
fn rank(listener: &SocketAddr) -> (bool, bool) {
    (listener.ip().is_loopback(), !USUAL_PORTS.contains(&listener.port()))
}

impl Client<'_> {
    /// Each listener, with TLS and without, by each of its sites' names if the requests have none.
    fn ways(&self, mut listeners: Vec<SocketAddr>) -> Result<Vec<Way>> {
        let TryServer { server, load, urls, port, .. } = self.request;
        let all = Vec::from_iter(listeners.iter().map(SocketAddr::to_string)).join(", ");
        listeners.retain(|one| {
            (one.is_ipv4() || one.ip().is_unspecified())
                && port.is_none_or(|port| port == one.port())
        });
        listeners.sort_by_key(|one| (rank(one), one.port(), one.is_ipv6()));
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
    pub(super) fn choose(&self, listeners: Vec<SocketAddr>) -> Result<Way> {
        let (mut working, mut outcomes) = (Vec::<Working>::new(), BTreeMap::new());
        let (mut refused, mut example) = (BTreeSet::new(), None);
        for way in self.ways(listeners)? {
            let replies = self.ask_patiently(&way, &self.request.sample)?;
            if let Some(&served) = replies.served.first() {
                let folders = self.ask_for_absent(&way, *example.get_or_insert(served))?.0;
                working.push((way, folders));
            } else {
                refused.extend(way.host.clone().filter(|_| replies.is_refusal()));
                outcomes.entry((way.listener.port(), way.is_tls)).or_insert(replies.outcome());
            }
        }
        if working.is_empty() {
            let each = outcomes.iter().map(|((port, is_tls), outcome)| {
                let tls = if *is_tls { " with TLS" } else { "" };
                format!("\n  on port {port}{tls}, a request {outcome}")
            });
            return Err(Error::input(format!(
                "the configuration sends none of the files that were asked for:{}",
                String::from_iter(each)
            )));
        }
        refused.retain(|name| working.iter().all(|(way, _)| way.host.as_ref() != Some(name)));
        let candidates = candidates(working);
        let told = |way: &Way| match &way.host {
            Some(host) => format!("as {host} on port {}", way.listener.port()),
            None => format!("as the default site on port {}", way.listener.port()),
        };
        match &candidates[..] {
            [only] if only.host.is_some() || refused.is_empty() => Ok(only.clone()),
            several => Err(Error::input(format!(
                "which site is to be measured? The configuration sends files {}{}. Name one with --host and --port \
                 (in an experiment, `headers = [\"Host: NAME\"]` in [load], and `port` in [[server]])",
                Vec::from_iter(several.iter().map(told)).join(", and "),
                String::from_iter(
                    refused.iter().map(|name| format!(", but refuses them as {name}"))
                )
            ))),
        }
    }
}

/// One way to each site that may be meant. `working` has the best listeners first.
fn candidates(mut working: Vec<Working>) -> Vec<Way> {
    let is_open = |(way, _): &Working| !way.listener.ip().is_loopback();
    if working.iter().any(is_open) {
        working.retain(is_open);
    }
    // A name that leads to several sites is the default one's on some port, and so tells nothing.
    let is_own = |(way, folders): &Working| {
        way.host.is_some()
            && working.iter().all(|other| other.0.host != way.host || other.1 == *folders)
    };
    let has_named = working.iter().any(is_own);
    let mut all = Vec::<&Working>::new();
    for one in working.iter().filter(|one| if has_named { is_own(one) } else { true }) {
        let (way, folders) = one;
        // Two unusual ports with the same files may be a proxy and its origin.
        let is_same = |(first, its_folders): &&Working| {
            its_folders == folders
                && (first.host == way.host || !has_named)
                && (first.listener == way.listener || !rank(&first.listener).1)
        };
        if !all.iter().any(is_same) {
            all.push(one);
        }
    }
    let way =
        |(way, _): &Working| Way { host: way.host.clone().filter(|_| has_named), ..way.clone() };
    all.into_iter().map(way).collect()
}
