//! What each doubt about the trials does to a verdict, and what an index makes of web trials.

use coldserve_analysis::{
    Check, Comparison, Conclusion, History, Label, NewRun, Results, Store, Summary, Verdict,
};
use tempfile::NamedTempFile;
use trial::metrics::{self, Description};
use trial::{Benchmark, Facts, Measurement, Trial, Warning, codes};

struct Lab {
    store: Store,
    results: Vec<Results>,
    _file: NamedTempFile,
}

impl Lab {
    /// `measure` gets the label's place, the rate and the repeat, and may change a sound trial.
    fn new(
        labels: usize,
        rates: &[u32],
        measure: impl Fn(usize, u32, u32, &mut Measurement),
    ) -> Self {
        let file = NamedTempFile::new().unwrap();
        let store = Store::open_or_create(file.path()).unwrap();
        let run = store.begin_run(&NewRun::default()).unwrap();
        for (place, &rate) in
            (0..labels).flat_map(|place| rates.iter().map(move |rate| (place, rate)))
        {
            for repeat in 1..=4 {
                let parameters =
                    [(Benchmark::RATE.into(), rate.to_string()), ("duration".into(), "2s".into())];
                let mut trial = Trial::new(
                    "",
                    Benchmark::new(format!("web/{rate}"), parameters.into()),
                    repeat,
                );
                set(
                    &mut trial.measurement,
                    [(metrics::GOODPUT, rate.into()), (metrics::LATENCY_P99, 900.0)],
                    repeat,
                );
                measure(place, rate, repeat, &mut trial.measurement);
                store
                    .save(
                        run,
                        &Label::new(&format!("k{place}"), Facts::new(), None).unwrap(),
                        &trial,
                    )
                    .unwrap();
            }
        }
        store.finish_run(run).unwrap();
        Self { results: store.results_of_run(run).unwrap(), store, _file: file }
    }

    fn compare(&self) -> Comparison {
        Comparison::new(&self.store, &self.results[0], &self.results[1], None).unwrap()
    }

    fn check(&self) -> Check {
        Check::new(&self.store, &self.results[0], None).unwrap()
    }
}

/// With a little noise.
fn set<const N: usize>(
    measurement: &mut Measurement,
    values: [(Description, f64); N],
    repeat: u32,
) {
    values.iter().for_each(|(metric, value)| {
        measurement.set(metric, value * (1.0 + f64::from(repeat) / 1000.0))
    });
}

fn warn(measurement: &mut Measurement, code: &str) {
    measurement.warn(Warning::new(code, "it was amiss", "mend it"));
}

#[test]
fn an_emulated_cpu_leaves_no_verdict_on_speed_and_timeouts_none_on_cost() {
    let lab = |timeouts: f64| {
        Lab::new(2, &[400], |place, _, repeat, trial| {
            let (goodput, cost) = [(180.0, 1.0), (120.0, 2.0)][place];
            set(
                trial,
                [(metrics::GOODPUT, goodput), (metrics::DISK_BYTES_PER_BYTE_SERVED, cost)],
                repeat,
            );
            set(
                trial,
                [(metrics::FAILED_SHARE, timeouts), (metrics::TIMEOUT_SHARE, timeouts)],
                repeat,
            );
            warn(trial, codes::EMULATED_CPU_BOUND);
        })
    };
    let overloaded = lab(0.6);
    let comparison = overloaded.compare();
    assert_eq!((comparison.conclusion, comparison.index), (Conclusion::CannotTell, None));
    assert_eq!(
        comparison.summary,
        "Cannot tell whether k1 differs from k0: most requests failed (up to 60.2%) in web/400 on k0 and k1; \
         trials were warned of emulated-cpu-bound (8 of 8). Headline results: 1 inconclusive."
    );
    let [goodput] = &Vec::from_iter(comparison.results.iter().filter(|result| result.headline))[..]
    else {
        panic!()
    };
    assert_eq!(
        (goodput.withheld, &goodput.doubts[0][..]),
        (Some(Verdict::Regression), codes::EMULATED_CPU_BOUND)
    );
    assert!(comparison.warnings.iter().any(|warning| warning.code == codes::EMULATED_CPU_BOUND));
    assert_eq!(overloaded.check().conclusion, Conclusion::CannotTell);
    let table = &Summary::of(&overloaded.results).tables(None)[0];
    assert!(table.rows[0].iter().any(|cell| cell.ends_with("(timeout)")), "{table:?}");

    // Disk reads for each byte served do not depend on the CPU's speed.
    assert_eq!(lab(0.0).compare().conclusion, Conclusion::Regression);
}

#[test]
fn a_busy_host_takes_away_only_what_it_could_account_for() {
    let slower = |busy: &'static [usize]| {
        let lab = Lab::new(2, &[400], |place, _, repeat, trial| {
            set(trial, [(metrics::GOODPUT, [300.0, 200.0][place])], repeat);
            busy.contains(&place).then(|| warn(trial, codes::HOST_BUSY));
        });
        lab.compare().conclusion
    };
    assert_eq!([slower(&[1]), slower(&[0, 1])], [Conclusion::CannotTell, Conclusion::Regression]);

    let with_one_slow_repeat = |code| {
        let lab = Lab::new(1, &[400], |_, _, repeat, trial| {
            if repeat == 2 {
                trial.set(&metrics::GOODPUT, 200.0);
                warn(trial, code);
            }
        });
        lab.check().conclusion
    };
    assert_eq!(
        [codes::HOST_BUSY, codes::FEW_SAMPLES].map(with_one_slow_repeat),
        [Conclusion::CannotTell, Conclusion::Unstable]
    );
}

#[test]
fn overload_at_the_top_of_a_sweep_is_named_and_is_still_a_result() {
    let mut lab = Lab::new(2, &[100, 900], |_, rate, _, trial| {
        trial.set(&metrics::FAILED_SHARE, if rate == 900 { 0.7 } else { 0.0 });
    });
    let comparison = lab.compare();
    assert_eq!(comparison.conclusion, Conclusion::NoChange);
    assert!(comparison.summary.starts_with("k1 is within 5% of k0, but most requests failed"));

    // There the percentile is only the timeout, so its agreeing says nothing.
    Results::make_headline(&mut lab.results, "p99").unwrap();
    assert_eq!([lab.compare().conclusion, lab.check().conclusion], [Conclusion::CannotTell; 2]);
}

#[test]
fn saturation_is_judged_against_what_was_planned() {
    let lab = Lab::new(1, &[10, 50, 400], |_, rate, _, trial| {
        // The seed plans fewer than the rate asks for, and slow replies put some of those off.
        let planned = 0.8 * f64::from(rate);
        let served = (planned - 1.5).min(200.0);
        set(
            trial,
            [(metrics::PLANNED, planned), (metrics::SCHEDULED, served), (metrics::GOODPUT, served)],
            0,
        );
    });
    assert_eq!(Summary::of(&lab.results).sweeps[0].saturation_rate, Some(400.0));
}

#[test]
fn an_index_ranks_by_work_done_and_weighs_all_labels_alike() {
    // The last label serves least and repeats worst, but reads least for each byte.
    let lab = Lab::new(3, &[100, 900], |place, rate, repeat, trial| {
        let (capacity, scatter, cost) =
            [(500.0, 0.02, 1.0), (550.0, 0.02, 1.0), (400.0, 0.1, 0.5)][place];
        let goodput = f64::from(rate).min(capacity * (1.0 + scatter * (f64::from(repeat) - 2.5)));
        set(trial, [(metrics::GOODPUT, goodput), (metrics::DISK_BYTES_PER_BYTE_SERVED, cost)], 0);
    });
    let history = History::new(&lab.results, None);
    let [first, faster, slower] = [0, 1, 2].map(|place| history.labels[place].index.unwrap());
    assert!(first == 1.0 && faster > 1.04 && slower < 0.91, "{:?}", history.labels);
}

#[test]
fn the_servers_own_reads_lead_where_every_trial_has_them() {
    for (labels_with_own, column) in [(2, metrics::SERVER_BLOCKS_IN), (1, metrics::BLOCKS_IN)] {
        let lab = Lab::new(2, &[100], |place, _, _, trial| {
            trial.set(&metrics::BLOCKS_IN, 900.0);
            (place < labels_with_own).then(|| trial.set(&metrics::SERVER_BLOCKS_IN, 100.0));
        });
        let [table, _] = Summary::of(&lab.results).tables(None);
        assert_eq!(
            Vec::from_iter(table.header.iter().filter(|name| name.contains("blocks_in"))),
            [column.name()]
        );
        let page = coldserve_analysis::report(&lab.store, lab.results.clone(), None).unwrap();
        assert_eq!(page.contains("machine's blocks-in"), labels_with_own == 1);
    }
}

#[test]
fn a_row_counts_only_the_trials_that_have_its_metric() {
    let lab = Lab::new(1, &[100], |_, _, repeat, trial| {
        (repeat > 1).then(|| trial.set(&metrics::RECOVERY, 6.0));
    });
    let [wide, long] = Summary::of(&lab.results).tables(Some("k0"));
    assert_eq!(wide.rows[0][1], "4/4");
    assert_eq!(long.rows[0][1..3], ["recovery_s", "3/4"]);
}

#[test]
fn a_stray_read_from_a_warm_cache_is_no_change() {
    let lab = |scale: f64| {
        Lab::new(2, &[100], |place, _, repeat, trial| {
            let cost = [[0.0, 1.0, 0.0, 0.0], [3.0, 3.1, 3.0, 3.1]][place][repeat as usize - 1];
            trial.set(&metrics::DISK_BYTES_PER_BYTE_SERVED, scale * cost);
        })
    };
    let conclusions = |lab: Lab| [lab.compare().conclusion, lab.check().conclusion];
    assert_eq!(conclusions(lab(0.0001)), [Conclusion::NoChange, Conclusion::Stable]);
    assert_eq!(conclusions(lab(0.1)), [Conclusion::Regression, Conclusion::Unstable]);
}

#[test]
fn a_loss_that_goodput_cannot_show_is_no_pass() {
    type Harm = fn(u32, &mut Measurement);
    let harms: [(Harm, &str); 4] = [
        (|repeat, trial| set(trial, [(metrics::LATENCY_P99, 9e5)], repeat), "rose from"),
        (|_, trial| trial.set(&metrics::FAILED_SHARE, 0.003), "some requests failed"),
        (|repeat, trial| _ = (repeat > 2).then(|| trial.fail("it died")), "trials failed"),
        (|_, trial| trial.set(&metrics::GOODPUT, 100.0), ""),
    ];
    for (harm, words) in harms {
        let lab = Lab::new(2, &[100], |place, _, repeat, trial| match (place, words) {
            (1, _) => harm(repeat, trial),
            (_, "trials failed") if repeat == 1 => trial.fail("it died"),
            _ => {}
        });
        let comparison = lab.compare();
        let right = if words.is_empty() { Conclusion::NoChange } else { Conclusion::CannotTell };
        assert!(
            comparison.conclusion == right && comparison.summary.contains(words),
            "{}",
            comparison.summary
        );
    }
}

#[test]
fn only_a_kill_for_memory_in_a_sweep_that_worked_is_told_apart_from_other_failures() {
    let killed = |from_rate, kills| {
        let lab = Lab::new(1, &[100, 200], |_, rate, _, trial| {
            if rate >= from_rate {
                trial.set(&metrics::OOM_KILLS, kills);
                trial.fail("it died");
            }
        });
        lab.results[0].killed_for_memory()
    };
    assert_eq!([killed(200, 1.0), killed(200, 0.0), killed(100, 1.0)], [4, 0, 0]);
}
