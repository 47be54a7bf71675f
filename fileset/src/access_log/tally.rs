//! From transfers to files: how large each is, and which queries make another.

use foldhash::{HashMap, HashMapExt};

use super::naming::Transfer;
use crate::recipe::Row;

/// Many formats count the reply's headers, which vary by this much.
const HEADERS_VARY: u64 = 64;
/// Once so many queries have had a path's largest size, more of them are taken for signatures.
const MOST_ALIKE: u32 = 16;
/// A downloader's pieces are multiples of one of these, and follow each other.
const ROUND: [u64; 2] = [1024, 1000];

/// A path, or one of its queries.
#[derive(Clone, Copy)]
struct Entry {
    /// The largest, since transfers that were cut short log less.
    size: u64,
    /// The requests for all of it.
    requests: u32,
    /// The place of its path's entry, which may be its own.
    path: u32,
    /// Whether some line told its size, and whether that was declared or came twice.
    is_known: bool,
    is_sure: bool,
}

/// The queries of one path.
#[derive(Default)]
struct Queries {
    largest: u64,
    alike: u32,
    is_a_scripts: bool,
}

#[derive(Default)]
pub(super) struct Tally {
    places: HashMap<u64, u32>,
    entries: Vec<Entry>,
    queries: HashMap<u32, Queries>,
    bytes_in_ranges: HashMap<u32, f64>,
    /// By entry and client: the bytes of ranges that the log does not place, and the last one's.
    unplaced: HashMap<(u32, u64), (u64, u64)>,
}

pub(super) struct Files {
    pub(super) rows: Vec<Row>,
    /// Each entry's row, and each row's first entry.
    pub(super) row_of: Vec<u32>,
    pub(super) entry_of: Vec<u32>,
    /// How many paths were split by their queries, and into how many files.
    pub(super) split: (usize, usize),
    /// How many files have a size that no line tells.
    pub(super) estimated: usize,
}

fn is_less(size: u64, other: u64) -> bool {
    size + HEADERS_VARY < other
}

impl Tally {
    pub(super) fn entries(&self) -> usize {
        self.entries.len()
    }

    fn place(&mut self, name: u64, path: Option<u32>) -> u32 {
        *self.places.entry(name).or_insert_with(|| {
            let place = self.entries.len() as u32;
            let path = path.unwrap_or(place);
            self.entries.push(Entry {
                size: 0,
                requests: 0,
                path,
                is_known: false,
                is_sure: false,
            });
            place
        })
    }

    /// Brings their entries into the CPU's caches, in a loop so short that many loads are under way at once.
    pub(super) fn fetch<'a>(&self, transfers: impl Iterator<Item = &'a Transfer>) {
        let places = transfers.filter_map(|transfer| self.places.get(&transfer.file));
        std::hint::black_box(places.fold(0, |all, &place| all | self.entries[place as usize].size));
    }

    /// Returns the place of its entry.
    pub(super) fn add(&mut self, transfer: &Transfer) -> u32 {
        let (path, size) = (self.place(transfer.file, None), transfer.file_bytes);
        let tells_size = transfer.range.is_none() || transfer.is_declared;
        let variant = transfer.variant.filter(|variant| {
            self.places.contains_key(variant) || {
                let queries = self.queries.entry(path).or_default();
                queries.is_a_scripts = transfer.is_a_scripts;
                if tells_size && is_less(queries.largest, size) {
                    (queries.largest, queries.alike) = (size, 0);
                }
                let is_alike = tells_size && !is_less(size, queries.largest);
                queries.alike = queries.alike.saturating_add(is_alike.into());
                if tells_size {
                    !is_alike || queries.alike <= MOST_ALIKE
                } else {
                    transfer.is_a_scripts
                }
            }
        });
        let place = variant.map_or(path, |variant| self.place(variant, Some(path)));
        let entry = &mut self.entries[place as usize];
        if tells_size {
            let is_again =
                entry.is_known && !is_less(size, entry.size) && !is_less(entry.size, size);
            entry.is_sure =
                transfer.is_declared || is_again || entry.is_sure && !is_less(entry.size, size);
        }
        entry.is_known |= tells_size;
        entry.size = entry.size.max(size);
        match transfer.range.filter(|_| transfer.sent_bytes > 0) {
            None => entry.requests = entry.requests.saturating_add(1),
            Some(range) => {
                *self.bytes_in_ranges.entry(place).or_default() += transfer.sent_bytes as f64;
                let is_placed = range.start.or(range.end).is_some();
                if !is_placed && !entry.is_known {
                    let (sum, last) = self.unplaced.entry((place, range.client)).or_default();
                    // An uneven length twice in a row is the same bytes again.
                    if size != *last || ROUND.iter().any(|round| size % round == 0) {
                        (*sum, *last) = (sum.saturating_add(size), size);
                    }
                }
            }
        }
        place
    }

    /// The paths whose replies differ in size by query, and not because some were cut short.
    fn split_paths(&self) -> HashMap<u32, usize> {
        let mut known = HashMap::<u32, Vec<&Entry>>::new();
        for entry in self
            .entries
            .iter()
            .filter(|entry| entry.is_known && self.queries.contains_key(&entry.path))
        {
            known.entry(entry.path).or_default().push(entry);
        }
        known.retain(|path, entries| {
            let largest = entries.iter().map(|entry| entry.size).max().unwrap_or_default();
            let smaller =
                Vec::from_iter(entries.iter().filter(|entry| is_less(entry.size, largest)));
            let alike = (entries.len() - smaller.len()).max(self.queries[path].alike as usize);
            let is_seldom_whole = !smaller.is_empty() && (alike == 1 || 10 * alike < smaller.len());
            smaller.iter().any(|entry| entry.is_sure)
                || self.queries[path].is_a_scripts && is_seldom_whole
        });
        known.into_iter().map(|(path, entries)| (path, entries.len())).collect()
    }

    pub(super) fn into_files(self, estimates: bool) -> Files {
        let split = self.split_paths();
        let (mut rows, mut is_known) = (Vec::<Row>::new(), Vec::new());
        let (mut row_of, mut entry_of) = (Vec::<u32>::new(), Vec::new());
        for (place, entry) in (0..).zip(&self.entries) {
            let is_split = split.contains_key(&entry.path);
            let is_unused = entry.requests == 0 && !self.bytes_in_ranges.contains_key(&place);
            if is_split && is_unused {
                row_of.push(u32::MAX);
                continue;
            }
            if is_split || entry.path == place {
                row_of.push(rows.len() as u32);
                entry_of.push(place);
                rows.push(Row { size: 0, count: 1, weight: 0.0 });
                is_known.push(false);
            } else {
                row_of.push(row_of[entry.path as usize]);
            }
            let index = row_of[place as usize] as usize;
            rows[index].size = rows[index].size.max(entry.size);
            rows[index].weight += f64::from(entry.requests);
            is_known[index] |= entry.is_known;
        }
        let mut estimated = HashMap::<usize, u64>::new();
        for (&(place, _), &(bytes, _)) in self.unplaced.iter().filter(|_| estimates) {
            let index = row_of[place as usize] as usize;
            if !is_known[index] {
                let most = estimated.entry(index).or_insert(rows[index].size);
                *most = bytes.max(*most);
            }
        }
        estimated.iter().for_each(|(&index, &size)| rows[index].size = size);
        let mut in_ranges = HashMap::<u32, f64>::new();
        for (place, bytes) in self.bytes_in_ranges {
            *in_ranges.entry(row_of[place as usize]).or_default() += bytes;
        }
        for (index, bytes) in in_ranges {
            let row = &mut rows[index as usize];
            row.weight += bytes / row.size.max(1) as f64;
        }
        let split = (split.len(), split.values().sum());
        Files { rows, row_of, entry_of, split, estimated: estimated.len() }
    }
}
