use std::io::Write;

use coldserve_fileset::{AccessLog, Catalog, Design, Favour, Random, Recipe};
use statrs::distribution::{ChiSquared, ContinuousCDF, LogNormal, Pareto};
use tempfile::NamedTempFile;
use trial::Result;
use trial::units::Size;

const SAMPLES: u64 = 1_000_000;

fn catalog(choose: impl FnOnce(&mut Design)) -> Result<Catalog> {
    let mut design = Design::default();
    choose(&mut design);
    let recipe = design.recipe(1)?;
    let stored: Recipe = serde_json::from_str(&serde_json::to_string(&recipe).unwrap()).unwrap();
    assert_eq!(stored, recipe);
    Catalog::new(&recipe)
}

fn file_of(bytes: impl AsRef<[u8]>) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(bytes.as_ref()).unwrap();
    file
}

fn files(catalog: &Catalog) -> Vec<(u64, f64)> {
    catalog.files().iter().map(|file| (file.size, file.weight)).collect()
}

#[test]
fn a_million_sizes_fit_their_distribution() {
    let (log_normal, tail) =
        (LogNormal::new(8192_f64.ln(), 1.3).unwrap(), Pareto::new(1e5, 1.1).unwrap());
    let pareto = Pareto::new(4096.0, 1.2).unwrap();
    let cases: [(&str, &dyn Fn(f64) -> f64); 5] = [
        ("fixed:size=1K", &|size| f64::from(size > 1024.0)),
        ("uniform:min=10,max=109", &|size| (size.floor() - 9.0) / 100.0),
        ("lognormal:median=8K,sigma=1.3", &|size| log_normal.cdf(size)),
        ("pareto:min=4K,alpha=1.2", &|size| pareto.cdf(size)),
        ("lognormal-pareto:median=8K,sigma=1.3,cut=100kB,alpha=1.1", &|size| {
            log_normal.cdf(size.min(1e5)) + log_normal.sf(1e5) * tail.cdf(size)
        }),
    ];
    for (sizes, cdf) in cases {
        let drawn = catalog(|design| {
            (design.sizes, design.files) = (sizes.parse().ok(), Some(SAMPLES));
            (design.favour, design.largest) = (Some(Favour::Small), Some(Size(10 << 20)));
        });
        // Kolmogorov and Smirnov's test at 1%, against the truncated and rounded distribution.
        let (mut below, whole) = (0, cdf((10 << 20) as f64).min(1.0));
        for equal in drawn.unwrap().files().chunk_by(|a, b| a.size == b.size) {
            below += equal.len();
            let distance = below as f64 / SAMPLES as f64 - cdf(equal[0].size as f64 + 0.5) / whole;
            assert!(
                distance.abs() < 1.63 / (SAMPLES as f64).sqrt(),
                "{sizes} at {}",
                equal[0].size
            );
        }
    }
}

#[test]
fn a_million_requests_fit_their_popularity() {
    type Weight = fn(usize) -> f64;
    let cases: [(&str, Weight); 3] = [
        ("uniform", |_| 1.0),
        ("zipf:exponent=0.8", |rank| (rank as f64 + 1.0).powf(-0.8)),
        ("hot:files=10%,requests=90%", |rank| if rank < 100 { 81.0 } else { 1.0 }),
    ];
    for (popularity, weight) in cases {
        let drawn = catalog(|design| {
            (design.sizes, design.files) = ("fixed:size=1".parse().ok(), Some(1000));
            design.popularity = popularity.parse().ok();
        });
        let (sampler, mut counts) = (drawn.unwrap().sampler(), [0.0; 1000]);
        (0..SAMPLES).for_each(|draw| counts[sampler.pick(Random::new(1).bits(draw))] += 1.0);
        let scale = SAMPLES as f64 / (0..1000).map(weight).sum::<f64>();
        let term =
            |rank: usize| (counts[rank] - scale * weight(rank)).powi(2) / (scale * weight(rank));
        assert!(
            ChiSquared::new(999.0).unwrap().sf((0..1000).map(term).sum()) > 0.01,
            "{popularity}"
        );
    }
}

fn table(text: &str, total: Option<u64>) -> Result<Catalog> {
    let file = file_of(text);
    catalog(|design| (design.table, design.size) = (Some(file.path().into()), total.map(Size)))
}

#[test]
fn a_table_means_the_same_however_it_was_saved() {
    for text in [
        "size,count,weight\n1536,2,0.5\n2000000,1,0.25\n",
        "\u{feff}My files;;\r\n\r\nWeight;Size;Count\r\n0,5;1,5 KiB;2\r\n;;\r\n0,25;2MB;1,0\r\n",
        "size\tcount\tweight\n1536\t2\t50,0%\n2000000\t1\t25,000%",
        "size\tcount\tweight\tcomment\n1.5K\t2\t50%\ta\n2,000,000\t\t25%\tb",
    ] {
        assert_eq!(
            files(&table(text, None).unwrap()),
            [(1536, 0.25), (1536, 0.25), (2_000_000, 0.25)]
        );
    }
    for (text, cause) in [
        ("size\n1\nbig", "line 3: \"big\" is not a size"),
        ("size,count\n1,1.5", "line 2: the count 1.5 is not a whole"),
        ("size,weight\n1,-1", "line 2: the weight \"-1\""),
        ("size,weight\n1,1\n2,", "line 3: the weight is empty"),
        ("size,weights\n1,1", "line 1: rename the column `weights`"),
        ("size\tweight\n1\t1,250%", "line 2: \"1,250%\" is ambiguous"),
        ("size\tweight\n1,250 KiB\t1", "line 2: \"1,250 KiB\" is ambiguous"),
        ("size,weight\n1,0", "no file would be asked for"),
        ("size,count\n1,1e18", "up to 10000000 files"),
    ] {
        let error = table(text, None).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn scaling_changes_the_count_and_keeps_the_mix_of_sizes() {
    let rows = (1..=2000_u64).map(|n| format!("{}\n", 10_000_000 / n));
    let text = rows.fold("size\n".to_owned(), |text, row| text + &row);
    let whole = table(&text, None).unwrap();
    for total in [whole.bytes() / 3, whole.bytes() * 7 / 2] {
        let scaled = table(&text, Some(total)).unwrap();
        assert!(total - scaled.bytes() < total / 1000, "{} of {total}", scaled.bytes());
        let ratio = scaled.mean_reply_bytes() / whole.mean_reply_bytes();
        assert!((0.85..1.15).contains(&ratio), "{ratio}");
    }
}

#[test]
fn a_log_gives_sizes_popularity_and_order_and_its_other_lines_are_counted() {
    let line = |second: u32, request: &str, reply: &str| {
        format!("::1 - [x] [17/May/2015:10:05:{second:02} +0200] \"{request}\" {reply}\r\n")
    };
    let mut log = [
        line(9, "GET /../../a?x=1 HTTP/1.1", "200 990 \"-\" \"agent\""),
        line(3, "GET /../../a HTTP/1.1", "200 1000"),
        line(3, "GET /b \\\" c HTTP/1.0", "200 -"),
        line(5, "GET /../../a HTTP/1.1", "206 250"),
        line(5, "GET /../../a HTTP/1.1", "304 -"),
        line(5, "POST /a HTTP/1.1", "200 5"),
        line(5, "GET /missing HTTP/1.1", "404 5"),
        line(5, "GET /a HTTP/1.1", "200 99999999999999999"),
        line(5, &"x".repeat(100_000), "414 0"),
        line(5, "POST /a HTTP/1.1", "200 5").repeat(90),
        "\n".into(),
    ]
    .concat()
    .into_bytes();
    log.extend(b"\xff\0 cut sh");
    let mut gzipped = flate2::write::GzEncoder::new(vec![], flate2::Compression::fast());
    gzipped.write_all(&log).unwrap();
    for file in [file_of(&log), file_of(gzipped.finish().unwrap())] {
        let set = catalog(|design| design.log = Some(file.path().into())).unwrap();
        assert_eq!(files(&set), [(1000, 2.25), (0, 1.0)]);
        assert_eq!(set.files()[0].path, "dir00000/file000");
        let read = || AccessLog::read(file.path(), true).unwrap();
        let lines = set.recipe().lines().unwrap();
        assert_eq!(
            (lines.read, lines.skipped.len(), lines.skipped["not a log line"]),
            (100, 5, (2, 8))
        );
        let visits = read().visits(set.recipe()).unwrap();
        assert_eq!((visits.files, visits.partial), (vec![0, 1, 0, 0], [(2, (0, 250))].into()));
        assert_eq!(visits.ticks, [(0, 0), (2, 2), (6, 3)]);
        assert!(read().visits(table("size\n1000\n0", None).unwrap().recipe()).is_err());
    }
}
