//! Signs that a log was read in a format that it only nearly fits.

use std::collections::{HashMap, HashSet};
use std::net::IpAddr;

use xxhash_rust::xxh3::xxh3_64;

use super::record::{Request, split};

/// The first requests are enough to tell.
const MOST_SEEN: usize = 100_000;
/// A server is seldom asked for by more addresses of its own.
const MOST_ADDRESSES: usize = 2;
/// With more hosts than this, and few requests for each, they are clients or ids.
const MANY_HOSTS: usize = 20;
const FEW_REQUESTS: usize = 3;

#[derive(Default)]
pub(super) struct Signs {
    seen: usize,
    /// The requests that have a host, and those of them whose host is an address.
    hosted: [usize; 2],
    hosts: [HashSet<u64>; 2],
    /// By file: its last size, and the number after that.
    last: HashMap<u64, [u64; 2]>,
    /// For each of the two: how often a file had the same again, and all its values.
    repeated: [usize; 2],
    values: [HashSet<u64>; 2],
}

impl Signs {
    pub(super) fn see(&mut self, request: &Request, size: u64) {
        if self.seen >= MOST_SEEN {
            return;
        }
        self.seen += 1;
        if let Some(host) = request.presumed_host() {
            let is_address =
                |text: &[u8]| str::from_utf8(text).is_ok_and(|text| text.parse::<IpAddr>().is_ok());
            let is_address =
                is_address(host) || split(host, b':').is_some_and(|(host, _)| is_address(host));
            for kind in 0..=usize::from(is_address) {
                self.hosted[kind] += 1;
                self.hosts[kind].insert(xxh3_64(request.host()));
            }
        }
        if let Some(after) = request.number_after() {
            let last = self.last.insert(xxh3_64(request.target), [size, after]);
            for (which, number) in [size, after].into_iter().enumerate() {
                self.repeated[which] += usize::from(last.is_some_and(|last| last[which] == number));
                self.values[which].insert(number);
            }
        }
    }

    pub(super) fn question(&self) -> Option<String> {
        let ([hosted, by_address], [hosts, addresses]) =
            (self.hosted, self.hosts.each_ref().map(HashSet::len));
        let [sizes, afters] = self.values.each_ref().map(HashSet::len);
        // A size stays the same for one file, and differs between files.
        let is_size =
            afters == 0 || self.repeated[0] > self.repeated[1] || afters == 1 && sizes > 1;
        if addresses > MOST_ADDRESSES && 2 * by_address > hosted
            || hosts > MANY_HOSTS && hosted < FEW_REQUESTS * hosts
        {
            Some(format!(
                "what looks like its hosts has {hosts} values in {hosted} requests. Are they sites, or clients? For JSON or a table, \
                 pass --log-format host=FIELD if they are sites, and --log-format host= if not; for other logs, the server's own format"
            ))
        } else if !is_size {
            Some(
                "two numbers follow the status. Which is the reply's size? Pass the server's own format, like \
                 --log-format '$_[$time_local] \"$request\" $status $request_length $body_bytes_sent'"
                    .into(),
            )
        } else {
            None
        }
    }
}
