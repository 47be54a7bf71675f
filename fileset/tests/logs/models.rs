//! Logs that are scaled to a smaller cache.

use std::collections::BTreeSet;
use std::fmt::Write;

use coldserve_fileset::{Catalog, Design, Fetch, Misses, Random, Scale, Sequence};
use trial::Result;

const MIB: u64 = 1 << 20;

/// Each request is a file's number and its size.
fn model(
    requests: impl Iterator<Item = (u64, u64)>,
    caches: [u64; 2],
) -> Result<(Catalog, Vec<Sequence>)> {
    let mut log = String::from("time,url,bytes\n");
    requests.for_each(|(file, size)| writeln!(log, "1700000000,/{file},{size}").unwrap());
    let (logs, _folder) = super::write(&[("log", log.as_bytes())]);
    let scale = Scale { server_cache_bytes: caches[0], cache_bytes: caches[1], samples: 3 };
    let (recipe, samples, _) =
        Design { logs: Some(logs.paths), ..Design::default() }.model(1, Some(scale), true)?;
    Ok((Catalog::new(&recipe)?, samples))
}

fn fetches(sample: &Sequence) -> Vec<Fetch> {
    sample.stretches().flat_map(|(fetches, _)| fetches).collect()
}

#[test]
fn each_sample_misses_as_the_whole_log_does_with_files_of_its_own() {
    let file = |request| (Random::new(1).fraction(request).powi(3) * 20_000.0) as u64;
    let size = |file| 4096 << (Random::new(2).bits(file) % 6);
    let requests = || (0..100_000).map(file).map(|file| (file, size(file)));
    let (catalog, samples) = model(requests(), [128 * MIB, 16 * MIB]).unwrap();

    let whole = Vec::from_iter(requests().map(|(file, length)| Fetch {
        file: file as u32,
        offset: 0,
        length,
    }));
    let typical = Misses::when_warm(&whole, 128 * MIB).unwrap().per_request();
    let mut names = Vec::new();
    for sample in &samples {
        assert_eq!(sample.typical_misses(), typical);
        let own: Misses = sample.stretches().skip(4).map(|(_, misses)| misses).sum();
        assert!((own.per_request()[1] / typical[1] - 1.0).abs() < 0.2, "{own:?} for {typical:?}");
        let name = |fetch: &Fetch| {
            let number =
                catalog.path(fetch.file as usize).split('~').next().unwrap().parse().unwrap();
            assert_eq!(fetch.length, size(number));
            number
        };
        names.push(BTreeSet::<u64>::from_iter(fetches(sample).iter().map(name)));
    }
    assert_eq!(names.iter().map(BTreeSet::len).sum::<usize>(), catalog.sizes().len());
    let shared = names[0].intersection(&names[1]).count();
    assert!(4 * shared < names[0].len(), "{shared} of {}", names[0].len());
}

#[test]
fn files_that_dwarf_the_models_cache_are_sampled_in_pieces() {
    let requests = (0..40).map(|request| (request % 10, 5 << 30));
    let (catalog, samples) = model(requests, [16 << 30, 64 * MIB]).unwrap();
    assert_eq!(BTreeSet::from_iter(catalog.sizes()), [&(4 * MIB)].into());
    assert_eq!(samples[0].typical_misses()[1], (5_u64 << 30) as f64);
}

#[test]
fn a_model_that_is_off_or_misses_nothing_is_refused() {
    let refusal = |caches| {
        model((0..300).map(|request| (request % 30, MIB)), caches).unwrap_err().to_string()
    };
    // A twentieth of 30 files is one and a half.
    assert!(refusal([20 * MIB, MIB]).contains("too few files"), "{}", refusal([20 * MIB, MIB]));
    assert!(refusal([30 * MIB, 16 * MIB]).contains("fits in 30 MiB"));
}

#[test]
fn ranges_without_a_place_follow_each_clients_last() {
    let line = |client| {
        format!("10.0.0.{client} - - [01/Jan/2026:00:00:00 +0000] \"GET /a HTTP/1.1\" 206 1024\n")
    };
    let read = super::read(&[1, 2, 1, 1, 2].map(line).concat(), None).unwrap();
    let starts = Vec::from_iter(read.replayed().partial.into_values().map(|(start, _)| start));
    assert_eq!(starts, [0, 0, 1024, 2048, 1024]);
}
