use coldserve_fileset::{Catalog, Design, Favour, Preset, Random, Recipe};
use statrs::distribution::{ChiSquared, ContinuousCDF, LogNormal, Pareto};
use tempfile::NamedTempFile;
use trial::Result;
use trial::units::Size;

const SAMPLES: u64 = 1_000_000;

fn catalog(design: Design) -> Result<Catalog> {
    let recipe = design.recipe(1)?;
    let stored: Recipe = serde_json::from_str(&serde_json::to_string(&recipe).unwrap()).unwrap();
    assert_eq!(stored, recipe);
    Catalog::new(&recipe)
}

fn drawn(sizes: &str, files: u64) -> Design {
    Design { sizes: sizes.parse().ok(), files: Some(files), ..Design::default() }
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
        let drawn = catalog(Design {
            favour: Some(Favour::Small),
            largest: Some(Size(10 << 20)),
            ..drawn(sizes, SAMPLES)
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
        let drawn =
            catalog(Design { popularity: popularity.parse().ok(), ..drawn("fixed:size=1", 1000) });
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
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    catalog(Design { table: Some(file.path().into()), size: total.map(Size), ..Design::default() })
}

#[test]
fn a_file_without_weight_is_never_asked_for() {
    let sampler = table("size,weight\n1,5\n1,0\n1,90", None).unwrap().sampler();
    assert!((0..SAMPLES).all(|draw| sampler.pick(Random::new(1).bits(draw)) != 1));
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
fn each_specweb99_directory_has_the_published_sizes_and_mean_reply_and_follows_zipfs_law() {
    const DIRECTORY_BYTES: u64 = 5_119_484;
    let size = Size(3 * DIRECTORY_BYTES + 1000);
    let set = Catalog::new(&Recipe::new(Preset::Specweb99, size, 1)).unwrap();
    assert_eq!((set.sizes().len(), set.sizes()[0], set.sizes()[35]), (3 * 36, 102, 921_600));
    assert_eq!(set.bytes(), 3 * DIRECTORY_BYTES);
    assert!((14_500.0..15_200.0).contains(&set.mean_reply_bytes()));
    assert_eq!(set.weights()[72], set.weights()[0] / 3.0);
}
