//! The parts of a request's cost that are not system calls: `cargo bench -p coldserve-loadgen`.

// The parser is private, and depends on nothing else in its crate.
#[allow(dead_code, unreachable_pub)]
#[path = "../src/reply/parser.rs"]
mod parser;

use std::hint::black_box;

use coldserve_loadgen::{Arrivals, Load, Sessions, requested_files};
use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use fileset::{Catalog, Preset, Random, Recipe};
use trial::units::{Rate, Size};

const REQUESTS: u64 = 100_000;
const NGINX_HEAD: &str = "HTTP/1.1 200 OK\r\nServer: nginx/1.22.1\r\nDate: Thu, 01 Jan 2026 00:00:00 GMT\r\n\
    Content-Type: text/plain\r\nContent-Length: 1024\r\nLast-Modified: Thu, 01 Jan 2026 00:00:00 GMT\r\n\
    Connection: keep-alive\r\nETag: \"695e2a80-400\"\r\nAccept-Ranges: bytes\r\n\r\n";

fn schedule(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("schedule");
    group.throughput(Throughput::Elements(REQUESTS));
    for (name, arrivals, sessions) in [
        ("constant", Arrivals::Constant, None),
        ("poisson", Arrivals::Poisson, None),
        ("sessions", Arrivals::Poisson, Some(Sessions::default())),
    ] {
        let mut load = Load::new("http://server/");
        (load.rate, load.count, load.duration) = (Some(Rate(20_000.0)), Some(REQUESTS), None);
        (load.arrivals, load.sessions) = (arrivals, sessions);
        load.fileset = Some(Recipe::new(Preset::Specweb99, Size(50 << 20), 1));
        group.bench_function(name, |bencher| {
            bencher.iter(|| requested_files(&load, |file| black_box(file).is_some()));
        });
    }
}

fn sampler(criterion: &mut Criterion) {
    for gibibytes in [1, 128] {
        let recipe = Recipe::new(Preset::Specweb99, Size(gibibytes << 30), 1);
        let catalog = Catalog::new(&recipe).expect("the recipe is sound");
        let (sampler, mut draws) = (catalog.sampler(), (0..).map(|draw| Random::new(1).bits(draw)));
        criterion.bench_function(&format!("sampler/{} files", catalog.files().len()), |bencher| {
            bencher.iter(|| draws.next().map(|bits| sampler.pick(bits)));
        });
    }
}

fn parser(criterion: &mut Criterion) {
    let (reply, mut parser) =
        ([NGINX_HEAD.as_bytes(), &[0; 1024]].concat(), parser::ReplyParser::default());
    criterion.bench_function("parser/nginx 1 KiB", |bencher| {
        bencher.iter(|| (parser.feed(&mut black_box(&reply[..]), |_, _, _| {}), parser.take()));
    });
}

criterion_group!(parts, schedule, sampler, parser);
criterion_main!(parts);
