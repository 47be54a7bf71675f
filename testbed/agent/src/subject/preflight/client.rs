//! Asks a server in its preflight for the set's URLs, as the trials will.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use fileset::{Recipe, Url};
use loadgen::{Generator, Load, Order};
use trial::units::Span;
use trial::{Error, Result};

use super::locked;
use super::root::{ABSENT, Root, STAND_IN_BYTES};
use crate::protocol::requests::TryServer;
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
/// What `limit_req` and its like answer, and how long they get to relent.
const LIMITED: [u16; 2] = [429, 503];
const PAUSE: Duration = Duration::from_secs(1);
const BACKEND_DOWN: u16 = 502;

pub(super) struct Client<'a> {
    pub(super) request: &'a TryServer,
    pub(super) root: &'a Mutex<Root>,
    pub(super) stop: &'a AtomicBool,
}

/// One way to ask the server.
#[derive(Clone)]
pub(super) struct Way {
    pub(super) listener: SocketAddr,
    pub(super) is_tls: bool,
    pub(super) host: Option<String>,
}

#[derive(Default)]
pub(super) struct Replies {
    /// The places of the URLs that were answered with their own stand-ins.
    pub(super) served: BTreeSet<usize>,
    statuses: BTreeSet<u16>,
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
            true => self.choose(listeners)?,
            false => Way {
                listener: placeholder,
                is_tls: !self.request.server.tls().is_off(),
                host: None,
            },
        };
        let mut unserved = self.for_backends(&way)?;
        let proxied = BTreeSet::from_iter(unserved.iter().flat_map(|group| &group.urls));
        let mut rest =
            Vec::from_iter((0..self.request.urls.len()).filter(|at| !proxied.contains(at)));
        // A server may fail for a while, as one does that has run out of descriptors.
        let mut is_limited = false;
        for _ in 0..MOST_PASSES {
            let replies = self.ask(&way, &rest)?;
            rest.retain(|place| !replies.served.contains(place));
            is_limited = replies.is_limited();
            if replies.served.is_empty() {
                break;
            }
        }
        for (rank, (prefix, urls)) in self.groups(rest).into_iter().enumerate() {
            let again = (rank < MOST_EXPLAINED).then(|| self.ask_patiently(&way, &urls[..1]));
            // What a limit on the rate refused is no less a file.
            match again.transpose()? {
                Some(again) if again.served.is_empty() => {
                    unserved.push(Unserved { prefix, outcome: again.outcome(), urls });
                }
                None if !is_limited => {
                    unserved.push(Unserved { prefix, outcome: String::new(), urls })
                }
                _ => {}
            }
        }
        let Way { listener, is_tls, host } = way;
        Ok((
            Site { listener: has_own_ports.then_some(listener), is_tls, host, ..Site::default() },
            unserved,
        ))
    }

    /// By prefix, the largest first.
    fn groups(&self, places: impl IntoIterator<Item = usize>) -> Vec<(String, Vec<usize>)> {
        let mut groups = BTreeMap::<String, Vec<usize>>::new();
        for place in places {
            groups.entry(prefix(&self.request.urls[place])).or_default().push(place);
        }
        let mut groups = Vec::from_iter(groups);
        groups.sort_by_key(|(_, urls)| std::cmp::Reverse(urls.len()));
        groups
    }

    /// A server that tries a file and then a backend would send a stand-in for anything. There a URL
    /// without an extension is the backend's, unless this machine has its file.
    fn for_backends(&self, way: &Way) -> Result<Vec<Unserved>> {
        let file = |place: usize| PathBuf::from(self.request.urls[place].file());
        let is_bare =
            |&place: &usize| self.request.has_logs_urls && file(place).extension().is_none();
        let (bare, mut all) = ((0..self.request.urls.len()).filter(is_bare), Vec::new());
        for (prefix, urls) in self.groups(bare).into_iter().take(MOST_IN_A_BATCH) {
            let (folders, replies) = self.ask_for_absent(way, urls[0])?;
            let name = file(urls[0]).file_name().unwrap_or_default().to_owned();
            if replies.statuses.contains(&BACKEND_DOWN)
                && !folders.is_empty()
                && !folders.iter().any(|folder| folder.join(&name).is_file())
            {
                let outcome = "has no extension and no file here, and so goes to a backend".into();
                all.push(Unserved { prefix, outcome, urls });
            }
        }
        Ok(all)
    }

    /// Asks for a file that is not there, beside this one, and gives the folders in which the server
    /// looked. The name is new each time, so that no cache of the server's answers.
    pub(super) fn ask_for_absent(
        &self,
        way: &Way,
        place: usize,
    ) -> Result<(BTreeSet<PathBuf>, Replies)> {
        static ASKED: AtomicUsize = AtomicUsize::new(0);
        let (url, number) = (&self.request.urls[place], ASKED.fetch_add(1, Ordering::Relaxed));
        let file = PathBuf::from(url.file());
        let name =
            format!("{ABSENT}{number}-{}", file.file_name().unwrap_or_default().to_string_lossy());
        let absent =
            Url::new(url.host().unwrap_or_default(), &file.with_file_name(name).to_string_lossy());
        let replies = patiently(|| self.ask_in_batches(way, vec![(place, absent.clone())]))?;
        Ok((std::mem::take(&mut locked(self.root).searched), replies))
    }

    pub(super) fn ask_patiently(&self, way: &Way, places: &[usize]) -> Result<Replies> {
        patiently(|| self.ask(way, places))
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
            locked(self.root).want(batch.iter().filter_map(named).collect());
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
            replies.statuses.extend(report.statuses.keys());
            replies.failure =
                replies.failure.or(report.failures.into_iter().next().map(|failure| failure.cause));
        }
        locked(self.root).want(HashMap::new());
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

fn patiently(ask: impl Fn() -> Result<Replies>) -> Result<Replies> {
    let replies = ask()?;
    if !replies.served.is_empty() || !replies.is_limited() {
        return Ok(replies);
    }
    std::thread::sleep(PAUSE);
    ask()
}

impl Replies {
    fn is_limited(&self) -> bool {
        LIMITED.iter().any(|status| self.statuses.contains(status))
    }

    /// Whether a site answered, and would not send the files. 400 is for the wrong scheme.
    pub(super) fn is_refusal(&self) -> bool {
        self.statuses.iter().any(|&status| status > 400)
    }

    /// Completes "a request …".
    pub(super) fn outcome(self) -> String {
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
